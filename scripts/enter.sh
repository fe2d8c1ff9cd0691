#!/bin/sh
# Runs a command on one of the systems that the set-up made: the system's usr/ and opt/, where it has
# them, stand in for /usr and /opt. All else stays, and only the command sees the change.
# It needs root or user namespaces.
# usage: scripts/enter.sh SYSTEM COMMAND...
set -eu
toolchains=${XDG_DATA_HOME:-$HOME/.local/share}/hipbuild/toolchains
system=$toolchains/${1:?usage: scripts/enter.sh SYSTEM COMMAND...}
shift
[ -d "$system" ] || { echo "there is no $system; \`make setup\` makes it" >&2 && exit 1; }

user=--map-root-user
[ "$(id -u)" != 0 ] || user=
# /usr comes last, since mount itself lies there.
# shellcheck disable=SC2016 # for the inner shell
exec unshare --mount $user sh -ec '
  for top in opt usr; do
    [ ! -d "$0/$top" ] || mount --no-mtab --bind "$0/$top" "/$top"
  done
  exec "$@"' "$system" env PATH="$toolchains/tools/bin:$PATH" "$@"
