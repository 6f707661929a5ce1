# Sourced by ./run and ./test. `prepare SPEC [FILE]` installs the checkout into .venv, again only when its needs change.

venv="$root/.venv"
bin="$venv/bin"
case "$(uname -s)" in MINGW* | MSYS*) bin="$venv/Scripts" ;; esac

find_python() {
    for name in python3 python python3.14 python3.13 python3.12 python3.11; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "gembridge needs Python 3.11 or newer. Install it, or install uv, and try again." >&2
    exit 2
}

prepare() {
    # The Python behind it has been upgraded or removed.
    if [ -f "$venv/pyvenv.cfg" ] && [ ! -x "$bin/python" ]; then rm -rf "$venv"; fi
    stamp="$venv/.prepared${2:+-dev}"
    wanted="$root $(cd "$root" && cat pyproject.toml ${2:+"$2"} | cksum)"
    [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
    echo "Setting up .venv; this happens once." >&2
    (
        cd "$root"
        if command -v uv >/dev/null; then
            [ -d "$bin" ] || uv venv --quiet --python '>=3.11' "$venv"
            uv pip install --quiet --compile-bytecode --python "$venv" --editable "$1" ${2:+-r "$2"}
        else
            python=$(find_python)
            [ -d "$bin" ] || "$python" -m venv "$venv"
            "$bin/python" -m pip --version >/dev/null 2>&1 || "$bin/python" -m ensurepip >/dev/null
            "$bin/python" -m pip install --quiet --disable-pip-version-check --editable "$1" ${2:+-r "$2"}
        fi
    ) </dev/null >&2
    echo "$wanted" >"$stamp"
}
