#!/usr/bin/env node
// Runs the wheel that lies beside this file. Stdout belongs to MCP, so all else goes to stderr.
"use strict";

const { spawn, spawnSync } = require("node:child_process");
const { createHash } = require("node:crypto");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { version } = require("./package.json");

const windows = process.platform === "win32";
const wheel = path.join(__dirname, `gembridge-${version}-py3-none-any.whl`);
const PYTHONS = ["python3", "python", "python3.14", "python3.13", "python3.12", "python3.11", "py"];

function fail(message, status) {
  console.error(`gembridge: ${message}`);
  process.exit(status);
}

// By whole path: Windows would look for a bare name in the working directory first.
function locate(name, ...also) {
  return [...(process.env.PATH || "").split(path.delimiter), ...also]
    .filter((folder) => path.isAbsolute(folder))
    .map((folder) => path.join(folder, windows ? `${name}.exe` : name))
    .find((file) => fs.existsSync(file));
}

// The same folder that gembridge finds, so that `gembridge uninstall` removes what is put there.
function home() {
  const named = (process.env.GEMBRIDGE_HOME || "").trim();
  if (named) return path.resolve(named.replace(/^~(?=$|[/\\])/, () => os.homedir()));
  if (windows) return path.join(process.env.LOCALAPPDATA || path.join(os.homedir(), "AppData", "Local"), "gembridge");
  const usual = process.platform === "darwin" ? "Library/Application Support" : ".config";
  return path.join(process.env.XDG_CONFIG_HOME || path.join(os.homedir(), usual), "gembridge");
}

function isRecent(python) {
  const check = ["-I", "-c", "import sys; sys.exit(sys.version_info < (3, 11))"];
  return python && spawnSync(python, check, { stdio: "ignore" }).status === 0;
}

// Each start that finds no finished environment makes its own, so two at once cannot spoil each other's.
function environment() {
  const runtime = path.join(home(), "runtime");
  const prefix = `${version}-${createHash("sha256").update(fs.readFileSync(wheel)).digest("hex").slice(0, 12)}-`;
  const pythonIn = (folder) => path.join(folder, windows ? "Scripts/python.exe" : "bin/python");
  const finished = (fs.existsSync(runtime) ? fs.readdirSync(runtime) : [])
    .filter((name) => name.startsWith(prefix))
    .map((name) => path.join(runtime, name))
    .find((folder) => fs.existsSync(path.join(folder, "finished")) && fs.existsSync(pythonIn(folder)));
  if (finished) return pythonIn(finished);

  const python = PYTHONS.map((name) => locate(name)).find(isRecent);
  if (!python) {
    fail(
      "found neither uv nor Python 3.11 or newer. Install one of them, then try again:\n" +
        "  uv      https://docs.astral.sh/uv/  (brew install uv, or winget install astral-sh.uv)\n" +
        "  Python  https://www.python.org/downloads/",
      2,
    );
  }
  console.error("gembridge: installing its Python dependencies; this happens once.");
  fs.mkdirSync(runtime, { recursive: true, mode: 0o700 });
  const folder = fs.mkdtempSync(path.join(runtime, prefix));
  const works = (program, ...args) => spawnSync(program, args, { cwd: folder, stdio: ["ignore", 2, 2] }).status === 0;
  const install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", wheel];
  if (!works(python, "-m", "venv", folder) || !works(pythonIn(folder), ...install)) {
    fs.rmSync(folder, { recursive: true, force: true });
    fail("the installation failed. Check the network and, on Debian or Ubuntu, python3-venv; or install uv.", 1);
  }
  fs.writeFileSync(path.join(folder, "finished"), "");
  return pythonIn(folder);
}

function command() {
  // Desktop clients start us with a short PATH.
  const uv = locate("uv", path.join(os.homedir(), ".local", "bin"), path.join(os.homedir(), ".cargo", "bin"));
  if (uv) return [uv, "tool", "run", "--python", ">=3.11", "--from", wheel, "gembridge"];
  try {
    return [environment(), "-P", "-m", "gembridge"];
  } catch (error) {
    fail(`${error.message}. Set GEMBRIDGE_HOME to a writable folder.`, 1);
  }
}

if (!fs.existsSync(wheel)) fail("this launcher has no wheel. Make the package with scripts/package.py.", 2);
const [program, ...first] = command();
const child = spawn(program, [...first, ...process.argv.slice(2)], { stdio: "inherit", windowsHide: true });
for (const signal of ["SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill(signal));
// A terminal sends Ctrl-C to the child too, and a second one would cut its clean-up short.
process.on("SIGINT", () => process.stderr.isTTY || child.kill("SIGINT"));
child.on("error", (error) => fail(`cannot start ${program}: ${error.message}`, 1));
child.on("exit", (status, signal) => process.exit(status ?? 128 + os.constants.signals[signal]));
