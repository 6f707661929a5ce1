"""Set up a shared gateway on another machine, with the system's ssh."""

from gembridge.install.deploy.provision import Deployment, deploy
from gembridge.install.deploy.target import Target
from gembridge.install.deploy.unit import UNIT_NAME

__all__ = ["UNIT_NAME", "Deployment", "Target", "deploy"]
