//! Every collective beside a serial reference. Tasks, simulated ranks and real processes all run these checks.

use fastrand::Rng;
use twinrail::collective::Parts;
use twinrail::op::{self, Operator};
use twinrail::{Comm, Result};

/// Twelve bytes, so that no segment whose length is a power of two holds whole ones.
type Value = [u32; 3];

/// What an output holds where nothing should be written.
const BLANK: Value = [7; 3];

/// One call, the same on every rank.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// The elements that a rank contributes, at most.
    pub len: usize,
    /// The root, if the collective has one.
    pub root: usize,
    /// Whether the operator is commutative.
    pub commutative: bool,
    /// Decides the data, and the counts of varying forms.
    pub seed: u64,
}

impl Operator<Value> for Case {
    fn combine(&self, left: &[Value], right: &mut [Value]) {
        // With the twist, this multiplies upper triangular matrices.
        let twist = u32::from(!self.commutative);
        for (&[a, b, c], [x, y, z]) in left.iter().zip(right) {
            *z = z.wrapping_add(c).wrapping_add(twist * a.wrapping_mul(*y));
            (*x, *y) = (x.wrapping_add(a), y.wrapping_add(b));
        }
    }

    fn is_commutative(&self) -> bool {
        self.commutative
    }
}

/// Checks one random case for each length, on every collective.
pub async fn check_all(comm: &Comm, seed: u64, lens: &[usize]) -> Result<()> {
    let mut random = Rng::with_seed(seed);
    for &len in lens {
        let case = Case { len, root: random.usize(..comm.size()), commutative: random.bool(), seed: random.u64(..) };
        case.check(comm).await?;
    }
    Ok(())
}

/// Like `assert_eq`, without printing megabytes.
macro_rules! expect {
    ($case:expr, $comm:expr, $actual:expr, $expected:expr) => {
        assert!(
            $actual == $expected,
            "{} on rank {} of {}: {:?}",
            stringify!($actual),
            $comm.rank(),
            $comm.size(),
            $case
        )
    };
}

impl Case {
    /// Checks every collective.
    pub async fn check(self, comm: &Comm) -> Result<()> {
        self.check_broadcasts(comm).await?;
        self.check_reductions(comm).await?;
        let each = Self { len: self.len.div_ceil(comm.size()), ..self };
        each.check_reduce_scatters(comm).await?;
        each.check_gathers(comm).await?;
        each.check_scatters(comm).await?;
        each.check_all_to_alls(comm).await
    }

    fn values(&self, key: usize, len: usize) -> Vec<Value> {
        let start = Rng::with_seed(self.seed ^ key as u64).u32(..);
        (0..len as u32).map(|index| [start ^ index, start.wrapping_mul(index + 3), index]).collect()
    }

    fn data(&self, rank: usize) -> Vec<Value> {
        self.values(rank, self.len)
    }

    /// Data of a length of its own, which is often 0.
    fn uneven(&self, key: usize) -> Vec<Value> {
        let mut random = Rng::with_seed(self.seed.wrapping_add(key as u64));
        self.values(key, if random.u8(..4) == 0 { 0 } else { random.usize(..=self.len) })
    }

    /// The values of ranks `0..ranks`, combined one after another.
    fn serial(&self, ranks: usize, len: usize) -> Option<Vec<Value>> {
        (0..ranks).map(|rank| self.values(rank, len)).reduce(|left, mut right| {
            self.combine(&left, &mut right);
            right
        })
    }

    /// The parts in a shuffled order with gaps between them, and a blank buffer with room for them in the same places.
    fn spread(&self, parts: &[Vec<Value>]) -> (Vec<Value>, Parts<Vec<Value>>, Parts<Vec<Value>>) {
        let (mut random, mut order) = (Rng::with_seed(self.seed), Vec::from_iter(0..parts.len()));
        random.shuffle(&mut order);
        let (mut all, mut places) = (Vec::new(), vec![0; parts.len()]);
        for rank in order {
            places[rank] = all.len();
            all.extend(parts[rank].iter().chain(&[BLANK; 2][..random.usize(..3)]));
        }
        let describe = |buffer| Parts::new(buffer, parts.iter().map(Vec::len).collect(), places.clone());
        (all.clone(), describe(all.clone()), describe(vec![BLANK; all.len()]))
    }

    /// Both broadcasts.
    pub async fn check_broadcasts(self, comm: &Comm) -> Result<()> {
        let (rank, root) = (comm.rank(), self.root);
        expect!(self, comm, comm.broadcast(root, self.data(rank)).await?, self.data(root));
        expect!(self, comm, comm.broadcast_varying(root, self.uneven(rank)).await?, self.uneven(root));
        Ok(())
    }

    /// Reduce, all-reduce and both scans, in place and not.
    pub async fn check_reductions(self, comm: &Comm) -> Result<()> {
        let (rank, root) = (comm.rank(), self.root);
        let (own, blank) = (self.data(rank), vec![BLANK; self.len]);
        let [total, through, below] = [comm.size(), rank + 1, rank].map(|ranks| self.serial(ranks, self.len));
        let at_root = total.clone().filter(|_| rank == root);
        let both = |result: &Option<Vec<Value>>| (own.clone(), result.as_ref().unwrap_or(&blank).clone());

        expect!(self, comm, comm.reduce(root, &own, self).await?, at_root);
        expect!(self, comm, comm.reduce_into(root, &own, &blank, self).await?, both(&at_root));
        expect!(self, comm, Some(comm.all_reduce(&own, self).await?), total);
        expect!(self, comm, comm.all_reduce_into(&own, &blank, self).await?, both(&total));
        expect!(self, comm, Some(comm.scan(&own, self).await?), through);
        expect!(self, comm, comm.scan_into(&own, &blank, self).await?, both(&through));
        expect!(self, comm, comm.exclusive_scan(&own, self).await?, below);
        expect!(self, comm, comm.exclusive_scan_into(&own, &blank, self).await?, both(&below));

        // As the C library does it: bytes, an operator without a type, and a root that alone works in place.
        let (bytes, untyped) = (bytemuck::cast_slice::<_, u8>(&own), op::Untyped::of::<Value>(self));
        if let Some(total) = at_root {
            expect!(
                self,
                comm,
                comm.reduce(root, bytes, untyped).await?.as_deref(),
                Some(bytemuck::cast_slice(&total))
            );
        } else {
            expect!(self, comm, comm.reduce_into(root, bytes, Vec::new(), untyped).await?.0, bytes);
        }
        Ok(())
    }

    async fn check_reduce_scatters(self, comm: &Comm) -> Result<()> {
        let (rank, size, len) = (comm.rank(), comm.size(), self.len);
        let total = self.serial(size, size * len).unwrap();
        expect!(
            self,
            comm,
            comm.reduce_scatter(self.values(rank, size * len), self).await?,
            total[rank * len..][..len]
        );

        let counts: Vec<_> = (0..size).map(|rank| self.uneven(rank).len()).collect();
        let own = self.values(rank, counts.iter().sum());
        let part = total[counts[..rank].iter().sum()..][..counts[rank]].to_vec();
        expect!(self, comm, comm.reduce_scatter_varying(&own, &counts, self).await?, part);
        let in_place = comm.reduce_scatter_into(None::<Vec<_>>, &own, &counts, self);
        expect!(self, comm, in_place.await?.1[..part.len()], part);
        let apart = comm.reduce_scatter_into(Some(&own), vec![BLANK; part.len()], &counts, self);
        expect!(self, comm, apart.await?, (Some(own), part));
        Ok(())
    }

    async fn check_gathers(self, comm: &Comm) -> Result<()> {
        let (rank, size, root) = (comm.rank(), comm.size(), self.root);
        let (own, all) = (self.data(rank), Vec::from_iter((0..size).flat_map(|rank| self.data(rank))));
        let blank = vec![BLANK; all.len()];
        let mut only_own = blank.clone();
        only_own[rank * self.len..][..self.len].copy_from_slice(&own);
        let (at_root, input) = (if rank == root { &all } else { &only_own }, Some(&own).filter(|_| rank != root));

        expect!(self, comm, comm.gather(root, &own).await?.as_ref(), Some(&all).filter(|_| rank == root));
        expect!(self, comm, comm.gather_into(root, input, &only_own).await?.1, *at_root);
        expect!(self, comm, comm.all_gather(&own).await?, all);
        expect!(self, comm, comm.all_gather_into(None::<Vec<_>>, only_own).await?.1, all);
        expect!(self, comm, comm.all_gather_into(Some(&own), blank).await?, (Some(own), all));

        let parts: Vec<_> = (0..size).map(|rank| self.uneven(rank)).collect();
        let (own, (all, _, room)) = (&parts[rank], self.spread(&parts));
        let at_root = if rank == root { all.clone() } else { vec![BLANK; all.len()] };
        expect!(self, comm, comm.gather_varying(root, own).await?.as_ref(), Some(&parts).filter(|_| rank == root));
        expect!(self, comm, comm.gather_varying_into(root, Some(own), room.clone()).await?.1, at_root);
        expect!(self, comm, comm.all_gather_varying(own).await?, parts);
        expect!(self, comm, comm.all_gather_varying_into(Some(own), room).await?.1, all);
        Ok(())
    }

    async fn check_scatters(self, comm: &Comm) -> Result<()> {
        let (rank, size, root) = (comm.rank(), comm.size(), self.root);
        let all: Vec<_> = (0..if rank == root { size } else { 0 }).flat_map(|rank| self.data(rank)).collect();
        expect!(self, comm, comm.scatter(root, &all).await?, self.data(rank));
        let output = Some(vec![BLANK; self.len]).filter(|_| rank != root);
        let expected = Some(self.data(rank)).filter(|_| rank != root);
        expect!(self, comm, comm.scatter_into(root, &all, output).await?, (all, expected));

        let parts: Vec<_> = (0..size).map(|rank| self.uneven(rank)).collect();
        let (own, (all, input, _)) = (self.uneven(rank), self.spread(&parts));
        expect!(self, comm, comm.scatter_varying(root, parts).await?, own);
        let output = Some(vec![BLANK; own.len()]);
        expect!(self, comm, comm.scatter_varying_into(root, input, output).await?, (all, Some(own)));
        Ok(())
    }

    async fn check_all_to_alls(self, comm: &Comm) -> Result<()> {
        let (rank, size) = (comm.rank(), comm.size());
        let outgoing: Vec<_> = (0..size).flat_map(|to| self.data(rank * size + to)).collect();
        let incoming: Vec<_> = (0..size).flat_map(|from| self.data(from * size + rank)).collect();
        expect!(self, comm, comm.all_to_all(&outgoing).await?, incoming);
        expect!(self, comm, comm.all_to_all_into(&outgoing, vec![BLANK; incoming.len()]).await?, (outgoing, incoming));

        let outgoing: Vec<_> = (0..size).map(|to| self.uneven(rank * size + to)).collect();
        let incoming: Vec<_> = (0..size).map(|from| self.uneven(from * size + rank)).collect();
        let ((sent, input, _), (received, _, room)) = (self.spread(&outgoing), self.spread(&incoming));
        expect!(self, comm, comm.all_to_all_varying(outgoing).await?, incoming);
        expect!(self, comm, comm.all_to_all_varying_into(Some(input), room).await?, (Some(sent), received));

        // In place, two ranks send each other equally much.
        let part = |from: usize, to: usize| self.values(from * size + to, self.uneven(from + to).len());
        let (_, data, _) = self.spread(&Vec::from_iter((0..size).map(|to| part(rank, to))));
        let (received, ..) = self.spread(&Vec::from_iter((0..size).map(|from| part(from, rank))));
        expect!(self, comm, comm.all_to_all_varying_into(None::<Parts<Vec<_>>>, data).await?.1, received);
        Ok(())
    }
}
