# Sourced by the other scripts, which then run from the root of the repository.

cd "$(dirname "$0")/.."

# Create a virtual environment in $1 unless one is there, and put it first on PATH.
use_environment() {
    if [ ! -x "$1/bin/pip" ]; then
        python=$(find_python)
        "$python" -m venv "$1"
    fi
    PATH="$(cd "$1" && pwd)/bin:$PATH"
    export PIP_DISABLE_PIP_VERSION_CHECK=1
}

find_python() {
    for python in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    echo "flowodds needs Python 3.11 or newer; name one with PYTHON=/path/to/python" >&2
    return 1
}
