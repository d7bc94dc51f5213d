# Sourced by the other tools: sets $root and $venv, and installs what they ask for.
root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/.venv

find_python() {
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    echo "gridnet needs Python 3.11 or later, and there is none on PATH." >&2
    return 1
}

# install_extra EXTRA: installs gridnet with that extra into $venv.
install_extra() {
    if [ ! -x "$venv/bin/pip" ]; then
        python=$(find_python)
        echo "Making a virtual environment in $venv" >&2
        "$python" -m venv "$venv" >&2
    fi
    # A copy of pyproject.toml records what was installed.
    if ! cmp -s "$root/pyproject.toml" "$venv/$1-installed"; then
        echo "Installing gridnet with its '$1' extra" >&2
        "$venv/bin/pip" install --quiet --disable-pip-version-check --editable "${root}[$1]" >&2
        cp "$root/pyproject.toml" "$venv/$1-installed"
    fi
}

# install_programs PROGRAM:PACKAGE...: installs the Debian packages of those that are missing, or names them.
install_programs() {
    missing=
    for need in "$@"; do
        PATH=$PATH:/usr/sbin:/sbin:/usr/games command -v "${need%:*}" >/dev/null || missing="$missing ${need#*:}"
    done
    [ -n "$missing" ] || return 0
    [ "$(id -u)" = 0 ] && as_root= || as_root="sudo -n"
    if ! command -v apt-get >/dev/null || ! $as_root true 2>/dev/null; then
        echo "These system packages are missing, under their Debian names:$missing" >&2
        echo "Install them, and run this again." >&2
        return 1
    fi
    echo "Installing$missing" >&2
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing >&2
}
