# Sourced by the other scripts: makes the Python environment, and finds what a window needs.
#
#   JSL_QT      pyqt5 (the default) or pyqt6
#   JSL_PYTHON  the interpreter to build the environment from

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
qt=${JSL_QT:-pyqt5}
venv=$root/.venv-$qt

# Installs the Debian packages that are missing, or prints the command that does.
need_packages() {
    command -v dpkg-query >/dev/null || return 0
    local package missing=() sudo=()
    for package in "$@"; do
        # Some libraries carry the suffix t64 from Debian 13 and Ubuntu 24.04 on.
        [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" "${package}t64" 2>/dev/null) == *ii* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        sudo=(sudo -n)
        if ! sudo -n true 2>/dev/null; then
            echo "Some system packages are missing. Install them, then run this again:" >&2
            echo "  sudo apt-get update && sudo apt-get install -y ${missing[*]}" >&2
            exit 1
        fi
    fi
    echo "Installing system packages: ${missing[*]}" >&2
    "${sudo[@]}" apt-get update -qq >&2
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

need_window_libraries() {
    need_packages fonts-dejavu-core libdbus-1-3 libegl1 libfontconfig1 libgl1 libgl1-mesa-dri \
        libglib2.0-0 libice6 libsm6 libx11-xcb1 libxkbcommon-x11-0 \
        libxcb-{cursor0,icccm4,image0,keysyms1,randr0,render-util0,shape0,xfixes0,xinerama0} "$@"
}

find_python() {
    local python
    for python in ${JSL_PYTHON:-python3 python3.11 python3.12 python3.13}; do
        if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

# Installs the project with the given extras, unless that is done and nothing has changed since.
need_environment() {
    local extras python stamp state
    extras=$(IFS=,; echo "$*")
    if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        find_python >/dev/null || need_packages python3 python3-venv
        if ! python=$(find_python); then
            echo "Python 3.11 or later is needed. Install it, or name it in JSL_PYTHON." >&2
            exit 1
        fi
        "$python" -m venv --clear "$venv"
    fi
    # An editable install holds a copy of the manifest and the samples, and the checkout's path.
    stamp=$venv/installed-$extras
    state=$(cd "$root" && { pwd; cat pyproject.toml constraints.txt napari.yaml sample_data/*; } | cksum)
    if [[ ! -f $stamp || $(<"$stamp") != "$state" ]]; then
        echo "Installing jsl-napari[$extras] into $venv. The first time takes a few minutes." >&2
        (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --no-compile --constraint constraints.txt --editable ".[$extras]" >&2)
        echo "$state" >"$stamp"
    fi
}
