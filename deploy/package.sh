#!/usr/bin/env bash
# Usage: package.sh VERSION DIR ARCH...
# Builds a tarball and a .deb for each architecture. `make dist` runs it from the project's root.
set -euo pipefail
umask 022
version=$1 out=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out" "$work/completions"

build() { CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$1" ./cmd/geotail; }

build "$work/native"
for shell in bash zsh fish; do
	"$work/native" completion "$shell" >"$work/completions/geotail.$shell"
done

for arch in "$@"; do
	name=geotail_${version}_linux_$arch
	tree=$work/$name
	mkdir -p "$tree/deploy"
	GOOS=linux GOARCH=$arch build "$tree/geotail"
	cp -r LICENSE CHANGELOG.md docs "$work/completions" "$tree"
	cp -r deploy/{geotail.service,alerts.yml,dashboard.json,kubernetes.yaml} "$tree/deploy"
	tar -C "$work" --owner 0 --group 0 --sort name -czf "$out/$name.tar.gz" "$name"

	root=$work/deb-$arch
	install -d "$root/etc/geotail"
	install -D "$tree/geotail" "$root/usr/bin/geotail"
	install -Dm644 deploy/geotail.service "$root/usr/lib/systemd/system/geotail.service"
	install -Dm644 "$work/completions/geotail.bash" "$root/usr/share/bash-completion/completions/geotail"
	install -Dm644 "$work/completions/geotail.zsh" "$root/usr/share/zsh/vendor-completions/_geotail"
	install -Dm644 "$work/completions/geotail.fish" "$root/usr/share/fish/vendor_completions.d/geotail.fish"
	install -Dm644 LICENSE "$root/usr/share/doc/geotail/copyright"
	install -m644 -t "$root/usr/share/doc/geotail" CHANGELOG.md docs/*.md deploy/{alerts.yml,dashboard.json}
	install -D -t "$root/DEBIAN" deploy/debian/{postinst,prerm,postrm}
	sed "s/@VERSION@/$version/; s/@ARCH@/$arch/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" deploy/debian/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/geotail_${version}_$arch.deb"
done

cd "$out"
sha256sum geotail_"$version"_* >SHA256SUMS
