#!/usr/bin/env bash
# Builds the release archives and their checksums. Needs Go and tar.
#
#   deploy/release.sh VERSION [OS/ARCH...]
#
# They go to dist/ in the repository, or to $DIST.
set -euo pipefail

version=${1:-}
version=${version#v}
if [[ ! $version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]; then
  echo "usage: $0 VERSION [OS/ARCH...], with a version such as 0.1.0" >&2
  exit 1
fi
shift
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${DIST:=$root/dist}"
dist=$(cd "$DIST" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$root"
export CGO_ENABLED=0

mkdir "$work/completions"
go build -trimpath -o "$work/tarry" ./cmd/tarry
"$work/tarry" completion bash >"$work/completions/tarry.bash"
"$work/tarry" completion zsh >"$work/completions/_tarry"
"$work/tarry" completion fish >"$work/completions/tarry.fish"

# Prints the licences and notices of what is linked into the binary.
notices() {
  go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/tarry | sort -u |
    { echo "go $(go env GOROOT)"; cat; } |
    while read -r module dir; do
      for file in "$dir"/{LICENSE,LICENCE,NOTICE,COPYING}*; do
        [ -f "$file" ] || continue
        printf '\n==== %s: %s\n\n' "$module" "${file##*/}"
        cat "$file"
      done
    done
}

archives=()
for target; do
  export GOOS=${target%/*} GOARCH=${target#*/}
  name=tarry-$version-$GOOS-$GOARCH
  mkdir "$work/$name"
  go build -trimpath -ldflags "-s -w -X tarry/internal/version.stamp=v$version" -o "$work/$name/tarry" ./cmd/tarry
  notices >"$work/$name/THIRD-PARTY-NOTICES"
  cp -R LICENSE README.md docs deploy "$work/completions" "$work/$name"
  rm "$work/$name"/deploy/{*.go,release.sh}
  COPYFILE_DISABLE=1 tar -C "$work" -czf "$dist/$name.tar.gz" "$name"
  archives+=("$name.tar.gz")
  echo "$dist/$name.tar.gz"
done

cd "$dist"
if command -v sha256sum >/dev/null; then
  sha256sum "${archives[@]}"
else
  shasum -a 256 "${archives[@]}"
fi >SHA256SUMS
echo "$dist/SHA256SUMS"
