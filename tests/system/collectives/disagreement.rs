//! Ranks that make different calls, or bad ones.

use twinrail::collective::Parts;
use twinrail::{Comm, Error, ErrorKind, Result, op};

use super::ranks;

/// Every rank's error from `call`, after which the communicator must still work.
async fn errors<F>(size: usize, call: impl FnOnce(Comm) -> F + Clone + Send + 'static) -> Vec<Error>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    ranks(size, move |world| async move {
        let error = call(world.clone()).await.expect_err("the call succeeded");
        assert_eq!(world.all_gather(world.rank()).await?, Vec::from_iter(0..size));
        Ok(error)
    })
    .await
}

#[track_caller]
fn assert_all_show(errors: &[Error], parts: &[&str]) {
    for error in errors {
        assert!(matches!(error.kind(), ErrorKind::CollectiveMismatch { .. }), "{error}");
        assert!(parts.iter().all(|part| error.to_string().contains(part)), "{parts:?} are not all in: {error}");
    }
}

#[tokio::test]
async fn one_rank_broadcasts_while_the_others_reduce() {
    for len in [4, 100_000] {
        let errors = errors(4, move |world| async move {
            let data = vec![0.0f64; len];
            if world.rank() == 3 { world.broadcast(3, data) } else { world.all_reduce(data, op::Sum) }.await.map(drop)
        });
        let reducers = format!("ranks 0, 1, 2 called all_reduce({len} × f64, Sum) at {}:", file!());
        let broadcaster = format!("rank 3 called broadcast(root 3, {len} × f64) at {}:", file!());
        assert_all_show(&errors.await, &[&reducers, &broadcaster]);
    }
}

#[tokio::test]
async fn lengths_roots_types_operators_and_counts_must_agree() {
    for (size, odd) in [(2, 0), (3, 1), (5, 4), (40, 17)] {
        let is_odd = move |world: &Comm| world.rank() == odd;
        let called = |call: &str| format!("rank {odd} called {call}");

        let length = errors(size, move |world| async move {
            world.all_reduce(vec![1u8; if is_odd(&world) { 1 << 20 } else { 2 }], op::Sum).await.map(drop)
        });
        assert_all_show(&length.await, &[&called("all_reduce(1048576 × u8"), "all_reduce(2 × u8"]);

        let root = errors(size, move |world| async move { world.gather(is_odd(&world).into(), 1u8).await.map(drop) });
        assert_all_show(&root.await, &[&called("gather(root 1"), "gather(root 0"]);

        let element = errors(size, move |world| async move {
            if is_odd(&world) {
                world.broadcast(0, 1u64).await.map(drop)
            } else {
                world.broadcast(0, 1.0).await.map(drop)
            }
        });
        assert_all_show(&element.await, &[&called("broadcast(root 0, 1 × u64)"), "1 × f64"]);

        let operator = errors(size, move |world| async move {
            if is_odd(&world) { world.scan(1u8, op::Max) } else { world.scan(1u8, op::Sum) }.await.map(drop)
        });
        assert_all_show(&operator.await, &[&called("scan(1 × u8, Max)"), "Sum"]);

        let counts = errors(size, move |world| async move {
            let mut counts = vec![0; size];
            counts[usize::from(is_odd(&world))] = 1;
            world.reduce_scatter_varying(1u8, &counts, op::Sum).await.map(drop)
        });
        assert_all_show(&counts.await, &[&called("reduce_scatter_varying(u8, counts")]);
    }
}

#[tokio::test]
async fn a_report_stays_short_however_many_ranks_disagree() {
    let errors =
        errors(200, |world| async move { world.all_gather(vec![0u8; world.rank() / 20]).await.map(drop) }).await;
    assert_all_show(&errors, &["ranks 0, 1, 2, 3, 4, 5 and 14 more called all_gather(0 × u8)"]);
    assert!(errors[0].to_string().len() < 1200);
}

#[tokio::test]
async fn one_rank_s_bad_argument_is_every_rank_s_error() {
    let uneven = errors(3, |world| async move { world.scatter(0, vec![1u16; 7]).await.map(drop) }).await;
    assert!(matches!(uneven[0].kind(), ErrorKind::InvalidArgument(why) if why.contains("7 elements")));
    assert_all_show(&uneven[1..], &["rank 0 called scatter", "7 elements do not divide equally among 3 ranks"]);

    let short = errors(3, |world| async move {
        world.all_reduce_into([1u32; 4], vec![0; 3 + world.rank().min(1)], op::Sum).await.map(drop)
    });
    assert_all_show(&short.await[1..], &["the input has 16 bytes, but the output has 12"]);

    let missing =
        errors(
            3,
            |world| async move { world.all_to_all_varying(vec![vec![1u8]; 2 + world.rank().min(1)]).await.map(drop) },
        );
    assert_all_show(&missing.await[1..], &["there are 2 parts for 3 ranks"]);

    for error in errors(3, |world| async move { world.broadcast(3, 1u8).await.map(drop) }).await {
        assert_eq!(*error.kind(), ErrorKind::InvalidRank { rank: 3, size: 3 });
    }
}

#[tokio::test]
async fn a_part_of_another_length_than_its_receiver_expects_is_an_error_there() {
    for len in [2, 100_000] {
        let outcomes = ranks(3, move |world| async move {
            let (own, room) = (vec![1u8; len + world.rank() / 2], Parts::packed(vec![0; 3 * len], vec![len; 3]));
            let outcome = world.gather_varying_into(0, Some(own), room).await.map(drop);
            world.barrier().await.map(|()| outcome)
        });
        let error = outcomes.await.remove(0).unwrap_err().to_string();
        assert!(error.contains(&format!("rank 2 sent {} bytes, but this rank expected {len}", len + 1)), "{error}");
    }
}
