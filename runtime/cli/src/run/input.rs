//! Passing standard input to rank 0, no faster than it reads.

use std::io::{self, IsTerminal, Read};
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::Duration;

use futures::channel::mpsc::UnboundedSender;

use super::signals;
use super::wire::{CHUNK, Order};

/// How often a job in the background looks whether it has been given the terminal.
const BACKGROUND_RETRY: Duration = Duration::from_millis(200);

/// Starts sending input to rank 0's agent. After each chunk it waits for a message on the returned channel.
pub fn forward(orders: UnboundedSender<Order>) -> Sender<()> {
    // In the background, reading the terminal now fails instead of stopping the job.
    signals::ignore(libc::SIGTTIN);
    let (taken, wait) = channel();
    thread::spawn(move || {
        let mut buffer = vec![0; CHUNK];
        loop {
            let length = match io::stdin().read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock || io::stdin().is_terminal() => {
                    thread::sleep(BACKGROUND_RETRY);
                    continue;
                }
                // An input that cannot be read, as under nohup, is empty.
                outcome => outcome.unwrap_or(0),
            };
            _ = orders.unbounded_send(Order::Input(buffer[..length].into()));
            if length == 0 || wait.recv().is_err() {
                return;
            }
        }
    });
    taken
}
