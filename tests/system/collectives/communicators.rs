//! Making communicators, and waiting for quiet.

use std::time::Duration;

use twinrail::{Comm, ErrorKind, Grid, Result, op};
use twinrail_tests::collectives::check_all;

use super::ranks;

/// The world's ranks in a communicator, as they say themselves.
pub(super) async fn members(comm: &Comm, world: &Comm) -> Result<Vec<usize>> {
    comm.all_gather(world.rank()).await
}

#[tokio::test]
async fn a_duplicate_s_messages_and_collectives_are_its_own() {
    ranks(2, |world| async move {
        let (first, second) = (world.duplicate(), world.duplicate());
        let (first, second) = (first.await?, second.await?);
        let comms = [&world, &first, &second];
        let order = if world.rank() == 0 { [0, 1, 2] } else { [2, 1, 0] };
        let totals = order.map(|index| (index, comms[index].all_reduce(index, op::Sum)));
        for index in order {
            if world.rank() == 0 {
                comms[index].send(1, 0, vec![index]).await?;
            } else {
                assert_eq!(comms[index].recv::<usize>(0, 0).await?.0, [index]);
            }
        }
        for (index, total) in totals {
            assert_eq!(total.await?, 2 * index);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn splits_follow_colors_keys_and_lists() {
    ranks(7, |world| async move {
        let rank = world.rank();
        let alike = world.split_by_color(rank % 3).await?;
        assert_eq!(members(&alike, &world).await?, Vec::from_iter((rank % 3..7).step_by(3)));
        assert_eq!(members(&world.split_shared().await?, &world).await?, Vec::from_iter(0..7));

        let keyed = world.split_by_color_with_key((rank != 2).then_some(0), -(rank as i64 / 2)).await?;
        assert_eq!(keyed.is_none(), rank == 2);
        let Some(keyed) = keyed else { return Ok(()) };
        assert_eq!(members(&keyed, &world).await?, [6, 4, 5, 3, 0, 1]);
        check_all(&keyed, 1, &[5, 20_000]).await?;

        let listed = keyed.split_by_ranks(&[5, 0, 3]).await?;
        assert_eq!(listed.is_some(), [1, 6, 3].contains(&rank));
        if let Some(listed) = listed {
            assert_eq!(members(&listed, &world).await?, [1, 6, 3]);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_subgroup_needs_only_its_own_ranks() {
    ranks(4, |world| async move {
        let alone = world.subgroup(&[world.rank()], 0).await?;
        assert_eq!(members(&alone, &world).await?, [world.rank()]);
        if world.rank() != 1 {
            assert_eq!(members(&world.subgroup(&[3, 0, 2], 7).await?, &world).await?, [3, 0, 2]);
        }
        world.barrier().await
    })
    .await;
}

#[tokio::test]
async fn bad_lists_are_refused() {
    ranks(3, |world| async move {
        assert_eq!(
            *world.split_by_ranks(&[0, 3]).await.unwrap_err().kind(),
            ErrorKind::InvalidRank { rank: 3, size: 3 }
        );
        assert!(
            world.split_by_ranks(&[1, 0, 1]).await.unwrap_err().to_string().contains("rank 1 is in the list twice")
        );
        let differing = world.split_by_ranks(&[world.rank()]).await.unwrap_err();
        assert!(matches!(differing.kind(), ErrorKind::CollectiveMismatch { .. }));
        assert!(world.subgroup(&[], 0).await.unwrap_err().to_string().contains("only the listed ranks"));
        assert!(world.split_by_ranks(&[]).await?.is_none());
        assert!(world.cartesian(Grid::new(&[2], &[true])?).await.unwrap_err().to_string().contains("not hold 3 ranks"));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_grid_shifts_data_and_splits_into_rows_and_columns() {
    ranks(6, |world| async move {
        let grid = world.cartesian(Grid::balanced(6, &[0, 0], &[false, true])?).await?;
        let (rank, row, column) = (world.rank(), world.rank() / 2, world.rank() % 2);
        assert_eq!(grid.coordinates(), [row, column]);
        for (axis, expected) in [(0, rank.checked_sub(2)), (1, Some(rank ^ 1))] {
            let (from, to) = grid.shift(axis, 1);
            grid.send(to, 0, vec![rank]).await?;
            assert_eq!(grid.recv::<usize>(from, 0).await?.0, expected.as_slice());
        }
        let (rows, columns) = (grid.subgrid(&[false, true]).await?, grid.subgrid(&[true, false]).await?);
        assert_eq!((rows.grid(), rows.rank()), (&Grid::new(&[2], &[true])?, column));
        assert_eq!(members(&rows, &world).await?, [2 * row, 2 * row + 1]);
        assert_eq!(members(&columns, &world).await?, [column, column + 2, column + 4]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn quiesce_counts_unreceived_messages_among_its_ranks() {
    ranks(4, |world| async move {
        let (rank, pair) = (world.rank(), world.split_by_color(world.rank() / 2).await?);
        assert_eq!(world.quiesce().await?.unreceived, 0);
        if rank != 0 {
            drop(world.send(0, 0, vec![0u8; 1 << (6 * rank)]));
        }
        let quiet = world.quiesce().await?;
        assert_eq!((quiet.unreceived, quiet.unreceived_here), (3, if rank == 0 { 3 } else { 0 }));
        assert_eq!(pair.quiesce().await?.unreceived, u64::from(rank < 2));
        for from in (1..4).filter(|_| rank == 0) {
            world.recv::<u8>(from, 0).await?;
        }
        assert_eq!(world.quiesce().await?.unreceived, 0);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn quiesce_waits_for_a_collective_of_another_communicator() {
    ranks(2, |world| async move {
        let other = world.duplicate().await?;
        if world.rank() == 0 {
            let barrier = other.barrier();
            world.quiesce().await?;
            assert!(futures::FutureExt::now_or_never(barrier).is_some());
        } else {
            let quiet = world.quiesce();
            world.sleep(Duration::from_millis(20)).await?;
            other.barrier().await?;
            quiet.await?;
        }
        Ok(())
    })
    .await;
}
