//! Where a NIC sits among the NUMA nodes.

use std::fs;
use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity};

/// Whether the NIC belongs to a node on none of whose cores this thread may run. A virtual NIC belongs to none.
pub(super) fn is_far(name: &str) -> bool {
    sched_getaffinity(None).is_ok_and(|allowed| is_far_from(Path::new("/sys"), name, &allowed))
}

fn is_far_from(sys: &Path, name: &str, allowed: &CpuSet) -> bool {
    let node = fs::read_to_string(sys.join(format!("class/net/{name}/device/numa_node")));
    // A device on no node reads -1.
    let Some(node) = node.ok().and_then(|node| node.trim().parse::<u32>().ok()) else { return false };
    let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    !cores.any(|core| sys.join(format!("devices/system/node/node{node}/cpu{core}")).exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nic_is_far_only_from_other_nodes() {
        let sys = tempfile::tempdir().unwrap();
        for (name, node) in [("near", "0\n"), ("far", "1\n"), ("nowhere", "-1\n")] {
            let device = sys.path().join(format!("class/net/{name}/device"));
            fs::create_dir_all(&device).unwrap();
            fs::write(device.join("numa_node"), node).unwrap();
        }
        for core in ["node0/cpu3", "node1/cpu4"] {
            fs::create_dir_all(sys.path().join("devices/system/node").join(core)).unwrap();
        }
        let mut allowed = CpuSet::new();
        allowed.set(3);
        let far = ["near", "far", "nowhere", "virtual"].map(|name| is_far_from(sys.path(), name, &allowed));
        assert_eq!(far, [false, true, false, false]);
    }
}
