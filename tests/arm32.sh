#!/usr/bin/env bash
# Make FOLDER/bin/python: Debian's 32-bit Arm Python with edge-decide, on an emulated Cortex-A7.
# It needs qemu-user, mmdebstrap and gcc-arm-linux-gnueabihf. Raspberry Pi OS gets NumPy and
# msgspec from its own index of wheels. Here NumPy is Debian's, and msgspec is built.
set -euo pipefail
folder=$(realpath -m "$1") pip=$2
root=$folder/root packages=$folder/lib/python3.13/site-packages
libraries=$root/usr/lib/arm-linux-gnueabihf

rm -rf "$folder"
mkdir -p "$folder/bin" "$folder/guest" "$folder/msgspec"
mmdebstrap --quiet --mode=chrootless --variant=extract --arch=armhf \
  --include=python3,python3-numpy,libpython3-dev,libopenblas0-pthread trixie "$root"
ln -s "$root/usr/lib" "$folder/guest/lib"
cat > "$folder/bin/python" <<END
#!/bin/sh
exec qemu-arm -cpu cortex-a7 -L '$folder/guest' -E 'LD_LIBRARY_PATH=$libraries:$libraries/openblas-pthread' \\
  -0 '$folder/bin/python' '$root/usr/bin/python3.13' "\$@"
END
chmod +x "$folder/bin/python"
echo "home = $root/usr/bin" > "$folder/pyvenv.cfg"

install=("$pip" install -q --no-deps --target "$packages" --only-binary :all: --python-version 3.13)
"${install[@]}" --platform manylinux2014_armv7l . click platformdirs prometheus-client pyserial safetensors tqdm
"${install[@]}" --platform manylinux2014_x86_64 msgspec
echo "$root/usr/lib/python3/dist-packages" > "$packages/debian.pth"

version=$(basename "$packages"/msgspec-*.dist-info .dist-info)
"$pip" download -q --no-deps --no-binary msgspec --dest "$folder" "${version/-/==}"
tar -xf "$folder/$version.tar.gz" -C "$folder/msgspec" --strip-components 1
arm-linux-gnueabihf-gcc -O1 -shared -fPIC -I"$root/usr/include/python3.13" -idirafter "$root/usr/include" \
  "$(find "$folder/msgspec" -name _core.c)" -o "$packages/msgspec/_core.so"
