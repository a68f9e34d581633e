//! An operator without its types, and one rank's running value in a reduction.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use twinrail_transports::memory::Block;

use super::pipeline::DEPTH;
use super::placement::{BY_RANK, Order};
use super::sweep::{Fold, Share};
use super::{Buffers, Lane, Run, SCRATCH_ALIGN, Signature, Step, Window, invalid};
use crate::op::Operator;

/// A segment is long enough to hide the cost of its messages, and short enough to be combined while it is in cache.
const SEGMENT: std::ops::RangeInclusive<usize> = 128 << 10..=512 << 10;

type Combine = dyn Fn(&[u8], &mut [u8]) + Send + Sync;

pub(crate) struct Reducer {
    combine: Box<Combine>,
    /// The bytes in one value.
    pub width: usize,
    align: usize,
    pub commutative: bool,
}

impl Reducer {
    #[inline]
    pub fn new<T: Pod>(operator: impl Operator<T>) -> Self {
        Self {
            width: size_of::<T>() * operator.width().max(1),
            align: align_of::<T>().max(SCRATCH_ALIGN),
            commutative: operator.is_commutative(),
            combine: Box::new(move |left, right| operator.combine(cast_slice(left), cast_slice_mut(right))),
        }
    }

    /// The operator, and the signature of a call that applies it to the whole of this rank's contribution.
    #[inline]
    pub fn with_signature<T: Pod>(
        name: &'static str,
        buffers: &Buffers,
        operator: impl Operator<T>,
    ) -> (Signature, Self) {
        (Signature::of::<T>(name).len(buffers.own().len()).operator(&operator), Self::new(operator))
    }

    /// Sets `right` to `left op right`.
    #[inline]
    pub fn combine(&self, left: &[u8], right: &mut [u8]) {
        if !left.is_empty() {
            (self.combine)(left, right);
        }
    }

    /// Checks that there are whole values, and room for as many if this rank gets a result.
    #[inline]
    pub fn check(&self, buffers: &Buffers, gets_result: bool) -> Step<()> {
        let (len, room) = (buffers.own().len(), buffers.output.len());
        if gets_result && room != len {
            return Err(invalid(format!("the input has {len} bytes, but the output has {room}")));
        }
        self.check_len(len)
    }

    #[inline]
    pub fn check_len(&self, len: usize) -> Step<()> {
        if len.is_multiple_of(self.width) {
            return Ok(());
        }
        Err(invalid(format!("{len} bytes are not a whole number of the operator's values of {} bytes", self.width)))
    }

    /// The best order in which the ranks' values may be combined.
    pub fn order<'a>(&self, run: &'a Run) -> &'a Order {
        if self.commutative { &run.placement().order } else { &BY_RANK }
    }

    /// Whether a sweep can reduce so many bytes.
    #[inline]
    pub fn rides(&self, run: &Run, len: usize) -> bool {
        run.rides(len) && (self.commutative || run.placement().order.is_by_rank())
    }

    /// The length of a segment of `len` bytes. The segments in flight make up an eighth of large data at most.
    pub fn segment(&self, len: usize) -> usize {
        self.segment_near(len / 8 / DEPTH)
    }

    /// The window of a ring, whose segments hold a piece for each rank.
    pub fn ring_window(&self, run: &Run, buffers: &Buffers) -> Window {
        // Within a host the ranks do the copying themselves, so long pieces gain more than overlap does.
        let len = buffers.output.len();
        let piece = if run.placement().local { self.segment_near(len / 8) } else { self.segment(len) };
        // Only a reduction in place needs scratch, of one piece for each segment.
        let depth = if buffers.input.is_some() { DEPTH } else { (len / 5 / piece).clamp(1, DEPTH) };
        Window { segment: piece * run.size(), depth }
    }

    fn segment_near(&self, len: usize) -> usize {
        let segment: usize = 1 << len.clamp(*SEGMENT.start(), *SEGMENT.end()).ilog2();
        (segment - segment % self.width).max(self.width)
    }
}

impl Fold for Reducer {
    #[inline]
    fn merge<'a>(&self, left: Share<'a>, right: Share<'a>) -> Share<'a> {
        let mut right = right.into_block(self.align);
        self.combine(&left, &mut right);
        Share::Merged(right)
    }
}

/// What some consecutive ranks' values combine to. It is in the input until another rank's has been merged in.
pub(crate) struct Partial<'a> {
    pub lane: Lane<'a>,
    pub reducer: &'a Reducer,
    pub buffers: Buffers,
    in_output: bool,
}

impl<'a> Partial<'a> {
    pub fn new(lane: Lane<'a>, reducer: &'a Reducer, buffers: Buffers) -> Self {
        Self { lane, reducer, in_output: buffers.input.is_none(), buffers }
    }

    pub fn value(&mut self) -> &mut Block {
        self.buffers.input.as_mut().filter(|_| !self.in_output).unwrap_or(&mut self.buffers.output)
    }

    /// The output, with the value in it.
    pub fn settle(&mut self) -> &mut Block {
        if !self.in_output {
            self.buffers.copy_input();
        }
        self.overwrite()
    }

    /// The output, into which the caller will put a new value.
    pub fn overwrite(&mut self) -> &mut Block {
        self.in_output = true;
        &mut self.buffers.output
    }

    /// Receives a value that takes the place of ours.
    pub async fn replace(&mut self, from: usize) -> Step<()> {
        self.lane.receive_into(from, self.overwrite()).await
    }

    /// Receives the value of the ranks next to ours, on the side where `from` is, and merges it in.
    pub async fn absorb(&mut self, from: usize) -> Step<()> {
        let Self { lane, reducer, .. } = *self;
        let from_below = from < lane.run.rank();
        if let Buffers { input: Some(input), output } = &mut self.buffers
            && !self.in_output
            && (reducer.commutative || !from_below)
        {
            lane.receive_into(from, output).await?;
            reducer.combine(input, output);
            self.in_output = true;
            return Ok(());
        }
        let mut theirs = lane.run.scratch(self.buffers.output.len());
        lane.receive_into(from, &mut theirs).await?;
        let ours = self.settle();
        if reducer.commutative || from_below {
            reducer.combine(&theirs, ours);
        } else {
            reducer.combine(ours, &mut theirs);
            ours.copy_from_slice(&theirs);
        }
        lane.run.recycle(theirs);
        Ok(())
    }
}
