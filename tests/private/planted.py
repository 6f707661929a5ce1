"""A project with a marker in a private file, and another in that file's name."""

import subprocess

MARKER = "FACT-zebra"
NAME = "okapi"
FILE = f"customers/{NAME}.txt"
TEXT = f"one\n{MARKER} owes us\nthree\n"


def plant(world):
    world.write(FILE, TEXT)
    world.write("src/app.py", "print('FACT-public')\n")


def has_leaked(seen):
    return MARKER in str(seen) or NAME in str(seen)


def git(world, *words):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *words]
    return subprocess.run(command, cwd=world.project, env=world.env, check=True, capture_output=True).stdout


def commit(world):
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Begin"]):
        git(world, *words)
