//! Which messages the bytes of the outgoing stream belong to, so that a trace follows them into packets and resends.

use std::collections::VecDeque;
use std::ops::Range;

use crate::node::Flow;

/// In the order of the stream. It stays empty while the node is not traced.
#[derive(Default)]
pub(in crate::endpoint) struct Labels(VecDeque<(Range<u64>, Flow)>);

impl Labels {
    /// Labels the last `len` of the bytes that the stream still `holds`.
    #[cold]
    pub fn add(&mut self, holds: Range<u64>, len: usize, flow: Flow) {
        while self.0.pop_front_if(|(bytes, _)| bytes.end <= holds.start).is_some() {}
        self.0.push_back((holds.end - len as u64..holds.end, flow));
    }

    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Flow> {
        let later = self.0.range(self.0.partition_point(|(bytes, _)| bytes.end <= range.start)..);
        later.take_while(move |(bytes, _)| bytes.start < range.end).map(|&(_, flow)| flow)
    }
}
