//! What collectives compute, between tasks.

use std::time::Duration;

use futures::future::try_join_all;
use twinrail::op::{self, Located, bf16, f16};
use twinrail_tests::collectives::{Case, check_all};

use super::ranks;

#[tokio::test]
async fn every_collective_matches_a_serial_reference_on_1_to_17_ranks() {
    for size in 1..=17 {
        let mut random = fastrand::Rng::with_seed(size as u64);
        let lens = [0, 1, random.usize(..size), random.usize(..100), random.usize(..3000), random.usize(6000..12_000)];
        ranks(size, move |world| async move { check_all(&world, size as u64, &lens).await }).await;
    }
}

#[tokio::test]
async fn data_of_many_segments_matches_too() {
    for size in [1, 2, 3] {
        ranks(size, move |world| async move { check_all(&world, 1, &[100_003]).await }).await;
    }
    for (size, len, root, commutative) in
        [(2, 50_000, 1, false), (6, 60_000, 4, false), (7, 12_000, 2, true), (7, 40_000, 2, true)]
    {
        let case = Case { len, root, commutative, seed: 2 };
        ranks(size, move |world| async move { case.check_reductions(&world).await }).await;
    }
    for (size, len, root) in [(7, 50_000, 5), (4, 200_000, 2)] {
        let case = Case { len, root, commutative: true, seed: 3 };
        ranks(size, move |world| async move { case.check_broadcasts(&world).await }).await;
    }
}

#[tokio::test]
async fn so_do_more_ranks_than_one_level_of_the_tree_holds() {
    ranks(70, |world| async move { check_all(&world, 4, &[3, 200, 1000]).await }).await;
}

#[tokio::test]
async fn numbers_arrays_and_slices_are_operands() {
    ranks(3, |world| async move {
        let rank = world.rank();
        assert_eq!(world.all_reduce(0.5, op::Sum).await?, 1.5);
        assert_eq!(world.all_reduce([rank, 7], op::Max).await?, [2, 7]);
        assert_eq!(world.all_gather(&[rank as u8, 9][..]).await?, [0, 9, 1, 9, 2, 9]);
        assert_eq!(world.all_reduce(f16::ONE, op::Sum).await?, f16::from_f32(3.0));
        assert_eq!(world.all_reduce(bf16::from_f32(2.0), op::Product).await?, bf16::from_f32(8.0));
        let own = Located { value: [2.5, 1.5, 1.5][rank], index: rank as u64 };
        assert_eq!(world.all_reduce(own, op::MinLoc).await?, Located { value: 1.5f64, index: 1 });
        assert_eq!(world.all_reduce(rank + 1, op::ordered(|first, _| first)).await?, 1);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn serde_values_of_any_length_are_broadcast() {
    ranks(3, |world| async move {
        for len in [0, 10, 100_000] {
            let value = (vec!["x".repeat(len)], Some(len));
            assert_eq!(world.broadcast_value(2, Some(&value).filter(|_| world.rank() == 2)).await?, value);
        }
        let error = world.broadcast_value::<String>(1, None).await.unwrap_err();
        assert!(error.to_string().contains("the root must pass a value"), "{error}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn an_operator_gets_memory_that_is_aligned_for_its_elements() {
    #[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C, align(128))]
    struct Line([u64; 16]);

    ranks(3, |world| async move {
        for len in [1, 300, 3000] {
            let add = op::commutative(|a: Line, b: Line| Line(a.0.map(|word| word + b.0[0])));
            assert!(world.all_reduce(vec![Line([1; 16]); len], add).await? == vec![Line([3; 16]); len]);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn data_stays_in_its_allocation() {
    ranks(3, |world| async move {
        for len in [3, 300_000] {
            let data = vec![1u32; len];
            let address = data.as_ptr().addr();
            let data = world.all_reduce(data, op::Sum).await?;
            let data = world.broadcast(1, data).await?;
            let data = world.scan(data, op::Sum).await?;
            let data = world.all_to_all(data).await?;
            assert_eq!((data.as_ptr().addr(), data[0], data[len - 1]), (address, 3, 9));
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn collectives_in_flight_are_awaited_in_any_order_or_not_at_all() {
    ranks(5, |world| async move {
        let start = |index: usize| world.all_reduce(vec![index; [1, 20_000, 3][index % 3]], op::Sum);
        let mut requests: Vec<_> = (0..60).map(start).enumerate().collect();
        fastrand::Rng::with_seed(world.rank() as u64).shuffle(&mut requests);
        requests.truncate(40);
        for (index, request) in requests {
            assert!(request.await?.iter().all(|&total| total == 5 * index));
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn very_many_collectives_can_all_go_on_at_once() {
    ranks(2, |world| async move {
        if world.rank() == 1 {
            world.recv::<u8>(0, 0).await?;
        }
        let requests: Vec<_> = (0..20_000).map(|index: u32| world.all_reduce(index, op::Sum)).collect();
        if world.rank() == 0 {
            world.send(1, 0, [0u8]).await?;
        }
        for (index, request) in (0..).zip(requests) {
            assert_eq!(request.await?, 2 * index);
        }
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_collective_advances_while_its_rank_waits_for_something_else() {
    ranks(4, |world| async move {
        let total = world.all_reduce(vec![1u64; 100_000], op::Sum);
        if world.rank() == 0 {
            try_join_all((1..4).map(|from| world.recv::<u64>(from, 0))).await?;
            assert_eq!(total.await?[99_999], 4);
        } else {
            world.send(0, 0, total.await?[..1].to_vec()).await?;
        }
        Ok(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sums_of_floats_have_the_same_bits_on_every_rank_and_in_every_run() {
    for (size, len) in [3, 5, 8].into_iter().flat_map(|size| [(size, 9), (size, 9000), (size, 50_000)]) {
        let mut results = Vec::new();
        for run in 0..3 {
            let program = move |world: twinrail::Comm| async move {
                let mut random = fastrand::Rng::with_seed(world.rank() as u64);
                let values: Vec<_> = (0..len).map(|_| (random.f32() - 0.5) * 10f32.powi(random.i32(-4..5))).collect();
                random.seed(100 * run + world.rank() as u64);
                world.sleep(Duration::from_micros(random.u64(..3000))).await?;
                Ok(Vec::from_iter(world.all_reduce(values, op::Sum).await?.into_iter().map(f32::to_bits)))
            };
            results.extend(ranks(size, program).await);
        }
        assert!(results.iter().all(|bits| *bits == results[0]), "{size} ranks, {len} values");
    }
}
