"""A part of an Office package, and the parts and addresses that it refers to."""

import posixpath
from collections.abc import Collection
from functools import cached_property

from gembridge.sources.formats.archives import Package, part_name
from gembridge.sources.formats.xml_tree import Node, parse

OFF = ("0", "false", "off", "none")


class Part:
    def __init__(self, package: Package, name: str = "") -> None:
        self.package = package
        self.name = name

    def root(self, streamed: Collection[str] = ()) -> Node:
        return parse(self.package.open(self.name), streamed)

    def address(self, link: str) -> str:
        found = self._links.get(link, Node())
        return found.get("Target") if found.get("TargetMode") == "External" else ""

    def linked(self, link: str) -> "Part | None":
        found = self._links.get(link)
        if not found or found.get("TargetMode") == "External":
            return None
        name = part_name(self.name, found.get("Target"))
        return Part(self.package, name) if name in self.package else None

    def related(self, kind: str) -> "list[Part]":
        links = (link for link, found in self._links.items() if found.get("Type").rpartition("/")[2] == kind)
        parts = {part.name: part for part in map(self.linked, links) if part}
        return [parts[name] for name in sorted(parts)]

    def related_root(self, kind: str) -> Node:
        return next((part.root() for part in self.related(kind)), Node())

    @cached_property
    def _links(self) -> dict[str, Node]:
        folder, name = posixpath.split(self.name)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = parse(self.package.open(listing), {"Relationships"}) if listing in self.package else Node()
        return {link.get("Id"): link for link in links}


def is_on(setting: Node) -> bool:
    """A switch is on by being there, unless its value says otherwise."""
    return bool(setting) and setting.get("val") not in OFF


def chosen(alternatives: Node) -> Node:
    """Of `AlternateContent`, whose fallback is a second copy for older programs."""
    return alternatives.find("Choice") or alternatives.find("Fallback")
