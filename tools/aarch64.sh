#!/usr/bin/env bash
# Makes a virtual environment whose Python is Debian's for aarch64, run by QEMU, with the project's
# dependencies and those of an extra. Nothing is installed outside the folder.
# Usage: aarch64.sh FOLDER EXTRA. Then QEMU_CPU picks the core.
set -euo pipefail
project=$(realpath "$(dirname "$0")/..") root=$(realpath -m "$1") host=${PYTHON:-python3}
system=$root/system state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$root/bin" "$state"/{lists,archives}/partial
touch "$state/status"

native=$(dpkg --print-architecture)
apt() {
  apt-get -qq -o Dir::State::lists="$state/lists" -o Dir::State::status="$state/status" \
    -o Dir::Cache="$state" -o APT::Sandbox::User="$(id -un)" -o APT::Architecture=arm64 \
    -o APT::Architectures::=arm64 -o APT::Architectures::="$native" \
    -o Dir::Cache::pkgcache=pkgcache.bin -o Acquire::Languages=none "$@"
}
apt update
apt install --yes --download-only --no-install-recommends python3 libstdc++6
(cd "$state" && apt download "qemu-user-static:$native")
for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$system"; done
dpkg-deb --fsys-tarfile "$state"/qemu-user-static*.deb |
  tar --extract --directory "$root" --strip-components 2 ./usr/bin/qemu-aarch64-static

python=$(realpath "$system/usr/bin/python3")
version=${python##*python}
packages=$root/lib/python$version/site-packages
echo "home = $system/usr/bin" > "$root/pyvenv.cfg"
# Python takes this script for its own executable, so its subprocesses are emulated too.
# The default core has every dot product, and lacks only what is very slow to emulate.
cat > "$root/bin/python" << END
#!/bin/sh
export QEMU_CPU=\${QEMU_CPU:-max,pauth=off,sve=off,sme=off}
exec "$root/bin/qemu-aarch64-static" -L "$system" -0 "\$0" "$python" "\$@"
END
chmod +x "$root/bin/python"

"$host" - "$project/pyproject.toml" "$2" > "$state/requirements" << END
import pathlib, sys, tomllib
project = tomllib.loads(pathlib.Path(sys.argv[1]).read_text())["project"]
print(*project["dependencies"], *project["optional-dependencies"][sys.argv[2]], sep="\n")
END
"$host" -m pip install --quiet --upgrade --no-compile --only-binary :all: --target "$packages" \
  --python-version "$version" --platform=manylinux{_2_28,_2_27,2014}_aarch64 \
  --requirement "$state/requirements"
echo "$project" > "$packages/aclops.pth"
"$host" -m compileall -q -x '/(tests?|cuda)/' "$packages" "$system/usr/lib/python$version"
