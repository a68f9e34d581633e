//! A slow link for kernels without netem: two TAP devices, each of which gets the other's frames after a delay.
//!
//! ```text
//! delay NEAR FAR TIME
//! ```
//!
//! It prints a line once the devices exist. They can then be moved to other namespaces, and go when it is ended.

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    let [_, near, far, time] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: delay NEAR FAR TIME");
    };
    linux::relay(near, far, humantime::parse_duration(time)?)
}

#[cfg(not(target_os = "linux"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("TAP devices are made only on Linux")
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io::{self, Read, Write};
    use std::os::fd::AsRawFd;
    use std::sync::mpsc::{self, Receiver, SyncSender};
    use std::time::{Duration, Instant};
    use std::{mem, thread};

    use anyhow::{Context, Result, ensure};

    /// The frames that one direction holds. Beyond them the device's own queue fills, and drops.
    const QUEUE: usize = 4096;

    pub fn relay(near: &str, far: &str, delay: Duration) -> Result<()> {
        let (near, far) =
            (tap(near).context("cannot make the near device")?, tap(far).context("cannot make the far one")?);
        println!("ready");
        thread::scope(|scope| {
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (sender, receiver) = mpsc::sync_channel(QUEUE);
                scope.spawn(move || take(from, &sender, delay));
                scope.spawn(move || give(to, receiver));
            }
        });
        Ok(())
    }

    /// Queues frames with the time at which each is due, until the device is removed.
    fn take(mut device: &File, queue: &SyncSender<(Instant, Vec<u8>)>, delay: Duration) {
        let mut frame = vec![0; 1 << 17];
        while let Ok(len) = device.read(&mut frame)
            && queue.send((Instant::now() + delay, frame[..len].to_vec())).is_ok()
        {}
    }

    fn give(mut device: &File, queue: Receiver<(Instant, Vec<u8>)>) {
        for (due, frame) in queue {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            // A device that is down refuses the frame, which is then lost as on any link.
            _ = device.write(&frame);
        }
    }

    /// A device that passes TCP's and UDP's large segments whole, as a veth pair does.
    fn tap(name: &str) -> Result<File> {
        ensure!(name.len() < libc::IFNAMSIZ, "the name `{name}` is too long");
        let device = File::options().read(true).write(true).open("/dev/net/tun")?;
        // SAFETY: `ifreq` holds only numbers and raw pointers, for which zero is valid.
        let mut request: libc::ifreq = unsafe { mem::zeroed() };
        request.ifr_name.iter_mut().zip(name.bytes()).for_each(|(place, byte)| *place = byte as _);
        request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR) as _;
        let offloads = libc::TUN_F_CSUM | libc::TUN_F_TSO4 | libc::TUN_F_TSO6 | libc::TUN_F_USO4 | libc::TUN_F_USO6;
        // SAFETY: the first call reads and writes one `ifreq`, which outlives it; the second takes a plain number.
        let made = unsafe {
            libc::ioctl(device.as_raw_fd(), libc::TUNSETIFF, &raw mut request) == 0
                && libc::ioctl(device.as_raw_fd(), libc::TUNSETOFFLOAD, libc::c_ulong::from(offloads)) == 0
        };
        ensure!(made, io::Error::last_os_error());
        Ok(device)
    }
}
