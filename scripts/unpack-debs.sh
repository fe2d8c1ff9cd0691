#!/usr/bin/env bash
# Unpacks Debian packages into a new folder. It needs no root, runs none of the packages'
# scripts, and leaves the system's packages and apt's lists alone.
# With "host", they come from this system's release, with the dependencies that the system lacks.
# With another suite, such as "sid", they come with all of theirs, from this system's mirror or DEBIAN_MIRROR.
# With --source, the folder gets one source package's files as its authors released them.
# usage: scripts/unpack-debs.sh [--source] DIR host|SUITE PACKAGE...
set -euo pipefail
type=deb
if [ "${1:-}" = --source ]; then type=deb-src && shift; fi
[ $# -ge 3 ] || { echo "usage: $0 [--source] DIR host|SUITE PACKAGE..." >&2 && exit 2; }
dir=$1 suite=$2
shift 2

fail() { echo "unpack-debs: $*" >&2 && exit 1; }
[ ! -e "$dir" ] || fail "$dir exists already"
command -v apt-get >/dev/null || fail "this takes apt, so Debian 12 or a container of it"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists,archives}/partial
# The system's hooks act on the system's own folders.
cat >"$work/apt.conf" <<END
#clear APT::Update;
Dir::State::Lists "$work/lists";
Dir::Cache "$work";
Dir::Cache::pkgcache "pkgcache.bin";
Debug::NoLocking "true";
APT::Sandbox::User "$(id -un)";
APT::Install-Recommends "false";
Acquire::Languages "none";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Dir::Etc::SourceList "$work/sources.list";
Dir::Etc::SourceParts "/dev/null";
END

release=$(. /etc/os-release && echo "${VERSION_CODENAME:-}")
# shellcheck disable=SC2016 # these are apt's variables
apt-get indextargets --no-release-info --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Identifier: Packages' |
  awk -v release="$release" '$3 ~ "^" release "(-|$)"' | sort -u >"$work/sources.list"
if [ "$suite" != host ]; then
  mirror=${DEBIAN_MIRROR:-$(awk -v release="$release" '$3 == release && $4 == "main" { print $2; exit }' "$work/sources.list")}
  [ -n "$mirror" ] || fail "apt's sources name no Debian mirror; set DEBIAN_MIRROR"
  echo "$type $mirror $suite main" >"$work/sources.list"
  : >"$work/status"
  echo "Dir::State::status \"$work/status\";" >>"$work/apt.conf"
fi

apt-get -c "$work/apt.conf" -qq --error-on=any update || fail "cannot read the package lists of $suite"
if [ $type = deb-src ]; then
  (cd "$work" && apt-get -c apt.conf -qq source --download-only --tar-only "$1")
  mkdir -p "$dir"
  tar -xf "$work"/*.orig.tar.* -C "$dir" --strip-components=1 --no-same-owner
  exit
fi

gone=$(comm -23 <(printf '%s\n' "$@" | sort -u) <(apt-cache -c "$work/apt.conf" pkgnames | sort -u) | xargs)
[ -z "$gone" ] || fail "Debian's $suite no longer has: $gone
  Name their successors in scripts/packages/, or set DEBIAN_MIRROR to a snapshot of the archive that has them."
apt-get -c "$work/apt.conf" -qq -y install --download-only --reinstall "$@"

mkdir -p "$dir"
# shellcheck disable=SC2016 # for the inner shell
printf '%s\0' "$work"/archives/*.deb | xargs -0 -n1 -P"$(nproc)" bash -o pipefail -c \
  'dpkg-deb --fsys-tarfile "$1" | tar -x -C "$0" --no-same-owner --exclude=./usr/share/{doc,man,locale}' "$dir"
