#!/bin/sh
# Install or upgrade edge-decide for every user of this machine: ./install.sh [EXTRA...]
# It gets a Python environment of its own, since Debian lets pip change no other.
set -eu
[ "$(id -u)" = 0 ] || exec sudo sh "$0" "$@"
cd "$(dirname "$0")"
umask 022  # the service is another user
home=/opt/edge-decide
extras=$(IFS=,; echo "$*")

debian() {
  apt-get update -q
  DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "$@"
}
python3 -c 'import ensurepip' 2>/dev/null || debian python3-venv

pip=$home/bin/pip
if [ "$(getconf LONG_BIT)" = 32 ]; then
  pip="linux32 $pip"  # a Pi 4 runs it on a 64-bit kernel, which pip would take for the system
  debian libopenblas0
fi

python3 -m venv "$home"
# The pip of Ubuntu 22.04, and so of JetPack 6, is too old to build it.
$pip install --quiet --no-cache-dir 'pip>=23'
$pip install --no-cache-dir ".${extras:+[$extras]}"
if $pip show --quiet lightgbm 2>/dev/null; then  # its wheel leaves OpenMP out
  python3 -c 'import ctypes; ctypes.CDLL("libgomp.so.1")' 2>/dev/null || debian libgomp1
fi
case ",$extras," in *,doom,*) $pip install --no-cache-dir ./bench/doom_heads ;; esac
ln -sf "$home/bin/edge-decide" /usr/local/bin/edge-decide
echo "Installed edge-decide $(/usr/local/bin/edge-decide --version). To try it: edge-decide decide --help"
