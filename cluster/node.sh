#!/bin/bash
# Lets a worker of `ray up` drain when its machine shuts down. Ray drains only if
# `ray start --block` gets SIGTERM. But `ray up` waits for its start commands to return, and Docker
# signals only a container's first process.
#
#   As the container's entrypoint:    passes SIGTERM on to the node, and waits for its end.
#   node.sh ray start --block ...     replaces the node, and returns once the new one is up.
set -u
state=${TMPDIR:-/tmp}/ray-node

stop_node() {
    local pid
    pid=$(cat "$state.pid" 2>/dev/null) && kill "$pid" 2>/dev/null || return 0
    while kill -0 "$pid" 2>/dev/null; do sleep 0.2; done
}

if [ $$ = 1 ]; then
    trap 'stop_node; exit 0' TERM
    sleep infinity &
    wait
    exit
fi

stop_node
: >"$state.log"
setsid "$@" </dev/null >>"$state.log" 2>&1 &
echo $! >"$state.pid"
until grep -q "Ray runtime started" "$state.log"; do
    kill -0 $! 2>/dev/null || { cat "$state.log" >&2; rm "$state.pid"; exit 1; }
    sleep 0.2
done
