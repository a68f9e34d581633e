//! The arithmetic of ranks laid out in a grid.

use crate::{Error, Result};

/// Ranks laid out in a grid of any number of dimensions. The last coordinate changes fastest, as in MPI.
///
/// ```
/// let grid = twinrail::Grid::balanced(12, &[0, 0], &[true, false])?;
/// assert_eq!(grid.dimensions(), [4, 3]);
/// assert_eq!(grid.coordinates(5), [1, 2]);
/// assert_eq!((grid.neighbour(2, 0, -1), grid.neighbour(2, 1, 1)), (Some(11), None));
/// # Ok::<_, twinrail::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    dimensions: Vec<usize>,
    periodic: Vec<bool>,
}

fn product(factors: &[usize]) -> Option<usize> {
    factors.iter().try_fold(1usize, |product, &factor| product.checked_mul(factor))
}

/// `count` factors of `number`, none above `limit`, in falling order and with the greatest as small as can be.
fn factorize(number: usize, count: usize, limit: usize) -> Option<Vec<usize>> {
    if number == 1 || count <= 1 {
        return (number == 1 || count == 1 && number <= limit).then(|| vec![number; count]);
    }
    let small = (1..=number.isqrt()).filter(|&factor| number.is_multiple_of(factor));
    let factors = small.clone().chain(small.rev().map(|factor| number / factor));
    let large_enough = |factor: &usize| factor.checked_pow(count as u32).is_none_or(|power| power >= number);
    factors.filter(large_enough).take_while(|&factor| factor <= limit).find_map(|factor| {
        let mut rest = factorize(number / factor, count - 1, factor)?;
        rest.insert(0, factor);
        Some(rest)
    })
}

impl Grid {
    /// A grid with so many ranks along each axis. The two ends of a `periodic` axis are neighbours.
    pub fn new(dimensions: &[usize], periodic: &[bool]) -> Result<Self> {
        if dimensions.len() != periodic.len() {
            let (axes, flags) = (dimensions.len(), periodic.len());
            return Err(Error::invalid(format!(
                "a grid of {axes} dimensions needs as many periodic flags, not {flags}"
            )));
        }
        if product(dimensions).is_none_or(|size| size == 0 || size > i32::MAX as usize) {
            return Err(Error::invalid(format!("a grid of {dimensions:?} has no ranks, or too many")));
        }
        Ok(Self { dimensions: dimensions.to_vec(), periodic: periodic.to_vec() })
    }

    /// A grid of `size` ranks. The `dimensions` that are 0 are chosen, as close to each other as they can be.
    pub fn balanced(size: usize, dimensions: &[usize], periodic: &[bool]) -> Result<Self> {
        let fixed: Vec<_> = dimensions.iter().copied().filter(|&dimension| dimension > 0).collect();
        let divides = |&fixed: &usize| (1..=i32::MAX as usize).contains(&size) && size.is_multiple_of(fixed);
        let rest = product(&fixed).filter(divides).map(|fixed| size / fixed);
        let Some(mut chosen) = rest.and_then(|rest| factorize(rest, dimensions.len() - fixed.len(), rest)) else {
            return Err(Error::invalid(format!(
                "{size} ranks do not fill a grid of {dimensions:?}, where 0 is any number"
            )));
        };
        let fill = |&dimension| if dimension == 0 { chosen.remove(0) } else { dimension };
        Self::new(&dimensions.iter().map(fill).collect::<Vec<_>>(), periodic)
    }

    /// The ranks along each axis.
    pub fn dimensions(&self) -> &[usize] {
        &self.dimensions
    }

    /// Whether each axis wraps around.
    pub fn periodic(&self) -> &[bool] {
        &self.periodic
    }

    /// The ranks in the whole grid.
    pub fn size(&self) -> usize {
        self.dimensions.iter().product()
    }

    /// Where a rank is. Panics if it is not in the grid.
    #[track_caller]
    pub fn coordinates(&self, rank: usize) -> Vec<usize> {
        let mut stride = self.size();
        assert!(rank < stride, "there is no rank {rank} in a grid of {:?}", self.dimensions);
        let along = |&dimension: &usize| {
            stride /= dimension;
            rank / stride % dimension
        };
        self.dimensions.iter().map(along).collect()
    }

    /// The rank at a place, unless that is outside the grid. Periodic axes wrap around.
    pub fn rank_at(&self, coordinates: &[isize]) -> Option<usize> {
        let mut axes = coordinates.iter().zip(&self.dimensions).zip(&self.periodic);
        let rank = axes.try_fold(0, |rank, ((&at, &dimension), &periodic)| {
            let wrapped = at.rem_euclid(dimension as isize);
            (periodic || wrapped == at).then_some(rank * dimension + wrapped as usize)
        });
        rank.filter(|_| coordinates.len() == self.dimensions.len())
    }

    /// The rank `distance` steps from `rank` along an axis, unless that is outside the grid.
    ///
    /// Panics if the grid has no such rank or axis.
    #[track_caller]
    pub fn neighbour(&self, rank: usize, axis: usize, distance: isize) -> Option<usize> {
        assert!(axis < self.dimensions.len(), "there is no axis {axis} in a grid of {:?}", self.dimensions);
        let mut place: Vec<_> = self.coordinates(rank).into_iter().map(|at| at as isize).collect();
        let distance = if self.periodic[axis] { distance % self.dimensions[axis] as isize } else { distance };
        place[axis] = place[axis].checked_add(distance)?;
        self.rank_at(&place)
    }

    /// The grid of the axes to `keep`.
    pub(super) fn keeping(&self, keep: &[bool]) -> Self {
        let axes = self.dimensions.iter().zip(&self.periodic).zip(keep).filter(|(_, keep)| **keep);
        let (dimensions, periodic) = axes.map(|((&dimension, &periodic), _)| (dimension, periodic)).unzip();
        Self { dimensions, periodic }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn balanced(size: usize, dimensions: &[usize]) -> Result<Vec<usize>> {
        Ok(Grid::balanced(size, dimensions, &vec![false; dimensions.len()])?.dimensions)
    }

    #[test]
    fn free_dimensions_come_out_as_close_as_they_can() {
        assert_eq!(balanced(6, &[0, 0]).unwrap(), [3, 2]);
        assert_eq!(balanced(7, &[0, 0]).unwrap(), [7, 1]);
        assert_eq!(balanced(72, &[0, 0]).unwrap(), [9, 8]);
        assert_eq!(balanced(6, &[0, 3, 0]).unwrap(), [2, 3, 1]);
        assert_eq!(balanced(4096, &[0, 0, 0]).unwrap(), [16, 16, 16]);
        assert_eq!(balanced(1, &[]).unwrap(), [0usize; 0]);
    }

    #[test]
    fn impossible_grids_are_refused() {
        for (size, dimensions) in [(7, &[0, 3, 0][..]), (6, &[3]), (0, &[0]), (2, &[]), (4, &[usize::MAX, 2])] {
            assert!(balanced(size, dimensions).unwrap_err().to_string().contains("do not fill a grid"));
        }
        assert!(Grid::new(&[2, 0], &[false; 2]).is_err());
        assert!(Grid::new(&[2, 2], &[false]).is_err());
    }

    #[test]
    fn only_periodic_axes_wrap_around() {
        let grid = Grid::new(&[2, 3], &[false, true]).unwrap();
        assert_eq!([[1, 2], [1, -1], [0, 7], [2, 0]].map(|at| grid.rank_at(&at)), [Some(5), Some(5), Some(1), None]);
        assert_eq!(grid.rank_at(&[1]), None);
        assert_eq!((grid.neighbour(5, 0, isize::MAX), grid.neighbour(5, 1, isize::MAX)), (None, Some(3)));
    }
}
