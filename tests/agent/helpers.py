import json

import anyio
import psutil


def step(tool, **arguments):
    """A directive that has the stand-in ask the CLI for one tool."""
    return f"[[call {tool} {json.dumps(arguments)}]]"


def write(path, content="x"):
    return step("write_file", file_path=str(path), content=content)


def shell(command):
    return step("run_shell_command", command=command)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def until(condition):
    with anyio.fail_after(90):
        while not condition():
            await anyio.sleep(0.03)
