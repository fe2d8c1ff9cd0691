#!/bin/bash
# Builds an exported workspace through a real Remote Execution server: Bazel's own
# example worker, from Debian's bazel-bootstrap and bazel-bootstrap-source.
# The worker listens on every interface, so all runs in a network namespace with only loopback.
# usage: bazel-remote-execution.sh WORKSPACE [TARGET...]    (needs javac, and root for the namespace)
set -euo pipefail
if [ "${1:-}" != --inside ]; then
  exec unshare --net "$0" --inside "$@"
fi
workspace=$2
shift 2
[ "$(ip -o link | wc -l)" = 1 ] || { echo "this network namespace has more than loopback" >&2 && exit 1; }
ip link set lo up

prefix=${XDG_DATA_HOME:-$HOME/.local/share}/hipbuild/toolchains/bazel
jar=/usr/share/bazel/A-server.jar
work=$(mktemp -d)
worker=
trap '[ -z "$worker" ] || kill "$worker"; wait; chmod -R u+w "$work"; rm -rf "$work"' EXIT

mkdir "$work"/{classes,run,cas}
find /usr/src/bazel-bootstrap/src/tools/remote/src/main/java -name '*.java' -print0 |
  xargs -0 javac -nowarn -proc:none -cp "$jar" -d "$work/classes"
java -XX:TieredStopAtLevel=1 --add-opens=java.base/java.lang=ALL-UNNAMED --add-opens=java.base/java.nio=ALL-UNNAMED \
  -cp "$work/classes:$jar" com.google.devtools.build.remote.worker.RemoteWorker \
  --listen_port=8980 --work_path="$work/run" --cas_path="$work/cas" --pid_file="$work/pid" 2>"$work/log" &
worker=$!
until [ -e "$work/pid" ]; do
  kill -0 "$worker" 2>/dev/null || { worker= && cat "$work/log" >&2 && exit 1; }
  sleep 0.5
done

cd "$workspace"
JAVA_HOME=$prefix/lib/jvm "$prefix/bin/bazel-real" --batch --output_user_root="$prefix/share/bazel" --output_base="$work/base" \
  --host_jvm_args=-XX:TieredStopAtLevel=1 build --config=offline --noshow_progress --symlink_prefix="$work/bazel-" --jobs="$(nproc)" \
  --remote_executor=grpc://127.0.0.1:8980 --spawn_strategy=remote "${@:-//...}"
rm -rf remote-outputs
cp -rL "$work/bazel-bin/build" remote-outputs
chmod -R u+w remote-outputs
echo "$PWD/remote-outputs"
