# Usage: COMMAND...
# Process 1 of the node's namespaces. Shields the host, lays out the network and runs COMMAND.
set -eu

# unshare has cut every mount off from the host's, so this shares only within the node.
# Without -n, mount would create /run/mount on the host.
mount -n --make-rshared /
for folder in /run /var/lib /var/log; do
    mount -n -t tmpfs -o mode=755 tmpfs "$folder"
done
mkdir /run/tmp /run/sysctl
export TMPDIR=/run/tmp

mount -t sysfs sysfs /sys
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
echo "$HIERARCHIES" | while read -r point type options _; do
    mkdir -p "$point"
    mount -t "$type" -o "$options" cgroup "$point"
done
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
    # Version 2 hands controllers down only from a cgroup that holds no process.
    mkdir /sys/fs/cgroup/node
    echo $$ >/sys/fs/cgroup/node/cgroup.procs
    sed 's/[a-z_]\{1,\}/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi

# The kubelet sets these, and they are not namespaced.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    [ -f "/proc/sys/$setting" ] || continue
    cat "/proc/sys/$setting" >"/run/sysctl/${setting##*/}"
    mount --bind "/run/sysctl/${setting##*/}" "/proc/sys/$setting"
done

echo node >/proc/sys/kernel/hostname
echo 1 >/proc/sys/net/ipv4/ip_forward
ip link set lo up
# A fixed address: otherwise the bridge takes one from its ports, and changes it as pods come and go.
ip link add cni0 address 02:00:0a:f4:00:01 type bridge
ip address add 10.244.0.1/24 dev cni0
ip link set cni0 up
# The Service range. There is no default route, so nothing leads out.
ip route add 10.96.0.0/16 dev cni0

# Not exec: the shell stays, to reap orphans.
"$@"
exit
