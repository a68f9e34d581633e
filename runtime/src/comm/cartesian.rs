//! A communicator whose ranks form a grid.

use std::ops::Deref;

use twinrail_actors::Call;

use super::Grid;
use super::split::{duplicate, new_context};
use crate::collective::engine::{Signature, invalid};
use crate::{Comm, Destination, Request, Source};

/// A communicator whose ranks form a [`Grid`]. It has all the methods of [`Comm`].
///
/// ```
/// # twinrail::run(|world: twinrail::Comm| async move {
/// let ring = world.cartesian(twinrail::Grid::balanced(world.size(), &[0], &[true])?).await?;
/// let (from, to) = ring.shift(0, 1);
/// let incoming = ring.recv::<usize>(from, 0);
/// ring.send(to, 0, vec![ring.rank()]).await?;
/// assert_eq!(incoming.await?.0, [(ring.rank() + ring.size() - 1) % ring.size()]);
/// # Ok::<_, twinrail::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Cartesian {
    comm: Comm,
    grid: Grid,
}

impl Comm {
    /// A [duplicate](Self::duplicate) that knows its neighbours in `grid`, which must have a place for each rank.
    #[track_caller]
    pub fn cartesian(&self, grid: Grid) -> Request<Cartesian> {
        let signature = Signature::new("cartesian").list("grid", &grid);
        self.collective(Call::here("cartesian"), signature, |run| async move {
            let misfit = || invalid(format!("a grid of {:?} does not hold {} ranks", grid.dimensions(), run.size()));
            run.require((grid.size() == run.size()).then_some(()).ok_or_else(misfit)).await?;
            Ok(Cartesian { comm: duplicate(&run).await?, grid })
        })
    }
}

impl Cartesian {
    /// Its shape.
    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    /// Where this rank is.
    pub fn coordinates(&self) -> Vec<usize> {
        self.grid.coordinates(self.rank())
    }

    /// Whom to receive from and whom to send to, so that data moves `distance` steps along an axis.
    ///
    /// Past the edge of the grid that is [`NoRank`](crate::NoRank). Panics if there is no such axis.
    #[track_caller]
    pub fn shift(&self, axis: usize, distance: isize) -> (Source, Destination) {
        let from = self.grid.neighbour(self.rank(), axis, distance.saturating_neg());
        let to = self.grid.neighbour(self.rank(), axis, distance);
        (from.into(), to.into())
    }

    /// The grid through this rank along the axes to `keep`: its row, for `[false, true]`. Every rank calls it.
    #[track_caller]
    pub fn subgrid(&self, keep: &[bool]) -> Request<Self> {
        let (whole, keep) = (self.clone(), keep.to_vec());
        self.collective(Call::here("subgrid"), Signature::new("subgrid").list("axes", &keep), |run| async move {
            let (axes, flags) = (whole.grid.dimensions().len(), keep.len());
            let misfit = || invalid(format!("a grid of {axes} dimensions needs as many flags, not {flags}"));
            run.require((axes == flags).then_some(()).ok_or_else(misfit)).await?;
            let context = new_context(&run).await?;
            let (grid, here) = (whole.grid.keeping(&keep), whole.coordinates());
            let member = |rank| {
                let mut inner = grid.coordinates(rank).into_iter();
                let place = here.iter().zip(&keep).map(|(&at, &keep)| if keep { inner.next() } else { Some(at) });
                let place: Vec<_> = place.flatten().map(|at| at as isize).collect();
                run.in_world(whole.grid.rank_at(&place).expect("the place is in the grid"))
            };
            Ok(Self { comm: whole.derive(context, Some((0..grid.size()).map(member).collect())), grid })
        })
    }
}

impl Deref for Cartesian {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.comm
    }
}
