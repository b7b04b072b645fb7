//! Blocks that wait for each other, budgets, and the order of blocks.

use warptile_interp::FailureKind;

use crate::twins::Twins;

/// Each block counts itself, waits until `needed` have, and then adds 1 to `%data`.
fn barrier(needed: &str, counts_tries: bool) -> String {
    let step = if counts_tries { "%one" } else { "%zero" };
    format!(
        "%old, %arrived = atomic_rmw_tko %flags, %one, order=release, scope=device, mode=add : tile<i32>, token
         %too_many = addi %blocks, %one : tile<i32>
         loop [%zero] (%tries: tile<i32>) {{ // here
           %count, %t = atomic_rmw_tko %flags, %zero, order=acq_rel, scope=device, mode=add : tile<i32>, token
           %is_done = cmpi %count, {needed}, comparison=equal, signedness=signed : tile<i1>
           if %is_done {{ break }} else {{ yield }}
           %next = addi %tries, {step} : tile<i32>
           continue [%next]
         }}
         %v, %u = atomic_rmw_tko %data, %one, order=relaxed, scope=device, mode=add : tile<i32>, token"
    )
}

#[test]
fn a_barrier_that_cannot_open_is_a_deadlock() {
    let message = "deadlock: a loop waits for a change in memory that no running block will make \
                   (blocks waiting: 1000, not started: 0) (block [0, 0, 0])";
    Twins::new(1000, &barrier("«%too_many|%blocks»", false)).check(message, &[1000]);
}

#[test]
fn a_barrier_needs_all_its_blocks_resident() {
    let mut twins = Twins::new(5, &barrier("%blocks", false));
    twins.options.resident_blocks = 5;
    twins.passes(&[5]);
    twins.options.resident_blocks = 4;
    let kind = twins.run(true, None).unwrap_err().cause().kind.clone();
    assert_eq!(kind, FailureKind::Deadlock { waiting: 4, unstarted: 1 });
}

#[test]
fn blocks_that_count_their_tries_share_one_budget() {
    let mut twins = Twins::new(100, &barrier("«%too_many|%blocks»", true));
    twins.options.step_budget = 20_000;
    let failure = twins.run(false, None).unwrap_err().cause().clone();
    assert_eq!(failure.kind, FailureKind::StepBudget { budget: 20_000 });
    // The first block would be the first to use up a budget of its own.
    assert_ne!(failure.block, Some([0; 3]));
    twins.passes(&[100]);
}

#[test]
fn a_wait_that_keeps_writing_still_gives_others_a_turn() {
    let body = "%tries = offset %flags, %one : tile<ptr<i32>>
        if %is_first {
          loop [] {
            %n, %t = atomic_rmw_tko %tries, %one, order=relaxed, scope=device, mode=add : tile<i32>, token
            %flag, %u = load_ptr_tko %data, order=relaxed, scope=device : tile<i32>, token
            %is_set = trunci %flag : tile<i1>
            if %is_set { break } else { yield }
            continue
          }
          yield
        } else {
          %s = store_ptr_tko %data, %one, order=relaxed, scope=device : token
          yield
        }";
    Twins::new(2, body).passes(&[1]);
}

#[test]
fn a_wait_on_a_plain_load_is_a_race() {
    let body = "if %is_first {
          loop [] {
            %flag, %u = load_ptr_tko %data, order=«weak|relaxed, scope=device» : tile<i32>, token // there
            %is_set = trunci %flag : tile<i1>
            if %is_set { break } else { yield }
            continue
          }
          yield
        } else {
          %s = store_ptr_tko %data, %one, order=relaxed, scope=device : token // here
          yield
        }";
    let message = "data race on byte 0 of data: this relaxed store conflicts with the load by \
                   block [0, 0, 0] (block [1, 0, 0])";
    Twins::new(2, body).check(message, &[1]);
}

#[test]
fn a_seed_shuffles_the_blocks_the_same_way_each_time() {
    let body = "%turn, %t = atomic_rmw_tko %flags, %one, order=relaxed, scope=device, mode=add : tile<i32>, token
                %to = offset %data, %turn : tile<ptr<i32>>
                %s = store_ptr_tko %to, %id, order=weak : token";
    let order = |seed| Twins::new(16, body).run(true, seed).unwrap().0;
    assert!(order(None).into_iter().eq(0..16));
    assert_eq!(order(Some(1)), order(Some(1)));
    assert!(order(Some(1)) != order(Some(2)) && order(Some(1)) != order(None));
}

#[test]
fn allocas_and_the_record_of_accesses_keep_to_the_memory_limit() {
    let too_much = |body, limit| {
        let mut twins = Twins::new(1, body);
        twins.options.memory_limit = limit;
        twins.passes(&[0]);
        match twins.run(false, None).unwrap_err().cause().kind {
            FailureKind::TooMuchMemory { what, .. } => what,
            ref other => panic!("{other}"),
        }
    };
    let alloca = "%room = alloca count=«4611686018427387904|1000», alignment=8 : tile<ptr<i64>>";
    assert_eq!(too_much(alloca, 1 << 32), "the kernel's tiles, allocas and globals");
    let stores = "%many = constant elements=[«100000|100»] : tile<i32>
        for %zero, %many, %one, [] (%i: tile<i32>) {
          %s = store_ptr_tko %data, %zero, order=relaxed, scope=device : token
          continue
        }";
    assert_eq!(too_much(stores, 1 << 16), "the record of accesses");
}

#[test]
fn a_long_chain_of_blocks_may_rely_on_the_order_in_which_they_start() {
    let body = "%turn = loop [] : token {
          %now, %t = load_ptr_tko %flags, order=acquire, scope=device : tile<i32>, token
          %is_mine = cmpi %now, %id, comparison=equal, signedness=signed : tile<i1>
          if %is_mine { break [%t] } else { yield }
          continue
        }
        %next = addi %id, %one : tile<i32>
        %s = store_ptr_tko %data, %next, order=weak, token=%turn : token
        %u = store_ptr_tko %flags, %next, order=release, scope=device, token=%s : token";
    for blocks in [4000, 50_000] {
        assert_eq!(Twins::new(blocks, body).run(true, None).unwrap().0[0], blocks as i32);
    }
}
