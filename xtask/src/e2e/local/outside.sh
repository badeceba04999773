# Usage: NAME INSIDE_SCRIPT COMMAND...
# Runs COMMAND in private namespaces and cgroups, and removes the cgroups afterwards.
# Namespaces vanish with their last process; cgroups would stay on the host.
set -eu
name=$1 inside=$2
shift 2

# One line for each hierarchy: mount point, type, options, and the node's cgroup there.
# In version 1 that is below our own, whose limits then still hold. In version 2 a cgroup with
# processes cannot hand controllers down, so it is below the root.
hierarchies=$(awk '
    NR == FNR { split($0, f, ":"); own[f[2]] = f[3]; next }
    $2 !~ "^/sys/fs/cgroup" || seen[$2]++ { next }
    $3 == "cgroup2" { print $2, $3, "rw", $2 }
    $3 == "cgroup" {
        for (c in own) if (c != "" && index("," $4 ",", "," c ",")) print $2, $3, c, $2 own[c]
    }' /proc/self/cgroup /proc/self/mounts |
    while read -r point type options parent; do
        # Inside a container, the mount may already be our own cgroup.
        [ -d "$parent" ] || parent=$point
        echo "$point $type $options $parent/$name"
    done)

remove_cgroups() {
    echo "$hierarchies" | while read -r _ _ _ cgroup; do
        for _ in 1 2 3 4 5; do
            [ -d "$cgroup" ] || break
            find "$cgroup" -depth -type d -exec rmdir {} + || sleep 1
        done
    done
}
trap remove_cgroups EXIT
trap : HUP INT TERM

echo "$hierarchies" | while read -r _ type _ cgroup; do
    mkdir "$cgroup"
    if [ "$type" = cgroup ] && [ -f "$cgroup/cpuset.cpus" ]; then
        cat "$cgroup/../cpuset.cpus" >"$cgroup/cpuset.cpus"
        cat "$cgroup/../cpuset.mems" >"$cgroup/cpuset.mems"
    fi
done

# Only process 1 joins the cgroups, which then become the root of its cgroup namespace.
HIERARCHIES=$hierarchies unshare --pid --fork --kill-child --mount-proc --net --mount --uts --ipc sh -ec '
    echo "$HIERARCHIES" | while read -r _ _ _ cgroup; do echo $$ >"$cgroup/cgroup.procs"; done
    exec unshare --cgroup "$@"
' enter sh -c "$inside" inside "$@"
