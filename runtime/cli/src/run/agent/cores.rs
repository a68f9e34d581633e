//! Binding ranks to cores, within the processors that the agent itself may use.

use std::collections::BTreeMap;
use std::io;
use std::process::Command;

use crate::run::options::Binding;

/// The processors of each rank on this host, or nothing if ranks are not bound.
pub struct Cores(Vec<Vec<usize>>);

impl Cores {
    pub fn new(binding: Binding, ranks: usize) -> io::Result<Self> {
        if binding == Binding::None {
            return Ok(Self(Vec::new()));
        }
        let mut cores = BTreeMap::<_, Vec<usize>>::new();
        for processor in system::allowed()? {
            let read =
                |name| std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{processor}/topology/{name}"));
            let id = |name| read(name).ok()?.trim().parse::<usize>().ok();
            let core = (id("physical_package_id"), id("die_id"), id("core_id").unwrap_or(processor));
            cores.entry(core).or_default().push(processor);
        }
        Ok(Self(divide(cores.into_values().collect(), binding, ranks)))
    }

    pub fn bind(&self, command: &mut Command, place: usize) {
        if let Some(processors) = self.0.get(place) {
            system::bind(command, processors);
        }
    }
}

/// Divides cores, each a list of hardware threads. Ranks share a core only if they must, and then a thread only if
/// they must.
fn divide(mut cores: Vec<Vec<usize>>, binding: Binding, ranks: usize) -> Vec<Vec<usize>> {
    if ranks > cores.len() {
        cores = cores.concat().into_iter().map(|thread| vec![thread]).collect();
    }
    let count = cores.len();
    let share = |rank: usize| match binding {
        Binding::Share if ranks <= count => cores[rank * count / ranks..(rank + 1) * count / ranks].concat(),
        _ if ranks <= count => cores[rank * count / ranks].clone(),
        _ => cores[rank % count].clone(),
    };
    (0..ranks).map(share).collect()
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::unix::process::CommandExt;

    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    use super::{Command, io};

    pub fn allowed() -> io::Result<Vec<usize>> {
        let set = sched_getaffinity(None)?;
        Ok((0..CpuSet::MAX_CPU).filter(|&processor| set.is_set(processor)).collect())
    }

    pub fn bind(command: &mut Command, processors: &[usize]) {
        let mut set = CpuSet::new();
        processors.iter().for_each(|&processor| set.set(processor));
        // SAFETY: The closure makes one system call, and allocates nothing.
        unsafe { command.pre_exec(move || Ok(sched_setaffinity(None, &set)?)) };
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Command, io};

    pub fn allowed() -> io::Result<Vec<usize>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn bind(_: &mut Command, _: &[usize]) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_spread_over_cores_before_threads() {
        let divided = |binding, ranks| divide(vec![vec![0, 4], vec![1, 5], vec![2, 6], vec![3, 7]], binding, ranks);
        assert_eq!(divided(Binding::Core, 2), [[0, 4], [2, 6]]);
        assert_eq!(divided(Binding::Share, 2), [[0, 4, 1, 5], [2, 6, 3, 7]]);
        assert_eq!(divided(Binding::Core, 8).concat(), [0, 4, 1, 5, 2, 6, 3, 7]);
        assert_eq!(divided(Binding::Share, 10).concat(), [0, 4, 1, 5, 2, 6, 3, 7, 0, 4]);
    }
}
