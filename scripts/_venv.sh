# Sourced by the other scripts: makes .venv in the checkout on first use, and again when the pins change.
root=$(CDPATH= cd -- "$(dirname -- "$0")/.." && pwd)
venv=$root/.venv

find_python() {
    for python in ${PYTHON:-python3 python3.11 python3.12 python3.13 python3.14 python}; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    echo "Error: ipw needs Python 3.11 or newer. Install it, or name it in PYTHON." >&2
    exit 2
}

# install NAME EXTRAS: the stamp is written last, so an interrupted install is repeated.
install() {
    wanted="$root $(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)"
    [ "$(cat "$venv/.installed-$1" 2>/dev/null)" = "$wanted" ] && return
    echo "Installing ipw into $venv (once; a minute or two)..." >&2
    if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        find_python
        "$python" -m venv "$venv" >&2
    fi
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
        --constraint constraints.txt --editable ".$2") </dev/null >&2
    echo "$wanted" >"$venv/.installed-$1"
    echo "$wanted" >"$venv/.installed-core"
}
