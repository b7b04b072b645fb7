//! Races between blocks, within one, and with the previous kernel.

use crate::twins::{Twins, twins};

/// Waits until `%flags` is odd, reading it as `reading` says, and gives the token `%seen`.
fn wait(reading: &str) -> String {
    format!(
        "%seen = loop [] : token {{
           %flag, %polled = load_ptr_tko %flags, {reading} : tile<i32>, token
           %is_set = trunci %flag : tile<i1>
           if %is_set {{ break [%polled] }} else {{ yield }}
           continue
         }}\n"
    )
}

#[test]
fn blocks_write_their_own_elements() {
    let body = "%to = offset %data, «%zero|%id» : tile<ptr<i32>>
                %t = store_ptr_tko %to, %id, order=weak : token // here";
    let message = "data race on byte 0 of data: this store conflicts with the store by block \
                   [0, 0, 0] (block [1, 0, 0])";
    twins(3, body, message, &[0, 1, 2]);
}

#[test]
fn a_write_races_with_any_earlier_reader() {
    let body = "%v, %t = load_ptr_tko %four, order=weak : tile<4xi32>, token // there
                %is_last = cmpi %id, %two, comparison=equal, signedness=signed : tile<i1>
                %at = constant elements=[«3|4»] : tile<i32>
                %to = offset %data, %at : tile<ptr<i32>>
                %s = store_ptr_tko %to, %id, order=weak, mask=%is_last, token=%t : token // here";
    let message = "data race on byte 12 of data: this store conflicts with the load by block \
                   [1, 0, 0] (block [2, 0, 0])";
    twins(3, body, message, &[0, 0, 0, 0, 2]);
}

#[test]
fn accesses_of_different_widths_race_only_where_they_overlap() {
    let body = "%bytes = ptr_to_ptr %data : tile<ptr<i8>>
        %byte = trunci %id : tile<i8>
        %start = constant elements=[«2|3»] : tile<i32>
        %at = addi %start, %id : tile<i32>
        %to = offset %bytes, %at : tile<ptr<i8>>
        if %is_first {
          %t = store_ptr_tko %data, %one, order=weak : token // there
          yield
        } else {
          %u = store_ptr_tko %to, %byte, order=weak : token // here
          yield
        }";
    let message = "data race on byte 3 of data: this store conflicts with the store by block \
                   [0, 0, 0] (block [1, 0, 0])";
    twins(3, body, message, &[1, 0x0201]);
}

#[test]
fn atomics_need_a_scope_that_holds_both_blocks() {
    let body = "%v, %t = atomic_rmw_tko %data, %one, order=acq_rel, scope=«tl_blk|device», mode=add : tile<i32>, token // here";
    let message = "data race on byte 0 of data: this block-scope acq_rel atomic conflicts with the \
                   block-scope acq_rel atomic by block [0, 0, 0] (block [1, 0, 0])";
    twins(5, body, message, &[5]);
}

#[test]
fn a_plain_load_races_with_an_atomic_but_not_with_a_swap_that_fails() {
    let body = "%v, %t = load_ptr_tko %data, order=weak : tile<i32>, token // here
        %old, %u = atomic_cas_tko %data, «%zero|%one», %two, order=relaxed, scope=device, token=%t : tile<i32>, token // there";
    let message = "data race on byte 0 of data: this load conflicts with the relaxed atomic by \
                   block [0, 0, 0] (block [1, 0, 0])";
    twins(2, body, message, &[0]);
}

#[test]
fn a_message_needs_a_release_an_acquire_and_the_tokens_of_both() {
    let right = ["release", "%put", "acquire", "%seen"];
    for (nth, wrong) in ["relaxed", "%root", "relaxed", "%root"].into_iter().enumerate() {
        let mut parts = right.map(String::from);
        parts[nth] = format!("«{wrong}|{}»", right[nth]);
        let [release, after_put, acquire, after_wait] = parts;
        let body = format!(
            "if %is_first {{
               {}
               %v, %t = load_ptr_tko %data, order=weak, token={after_wait} : tile<i32>, token // here
               %sum = addi %v, %one : tile<i32>
               %s = store_ptr_tko %data, %sum, order=weak, token=%t : token
               yield
             }} else {{
               %put = store_ptr_tko %data, %two, order=weak : token // there
               %sent = store_ptr_tko %flags, %one, order={release}, scope=device, token={after_put} : token
               yield
             }}",
            wait(&format!("order={acquire}, scope=device"))
        );
        let message = "data race on byte 0 of data: this load conflicts with the store by block \
                       [1, 0, 0] (block [0, 0, 0])";
        twins(2, &body, message, &[3]);
    }
}

#[test]
fn a_lock_orders_every_holder() {
    let body = "%held = loop [] : token {
          %old, %tried = atomic_cas_tko %flags, %zero, %one, order=acquire, scope=device : tile<i32>, token
          %is_taken = trunci %old : tile<i1>
          if %is_taken { continue } else { yield }
          break [%tried]
        }
        %v, %t = load_ptr_tko %data, order=weak, token=%held : tile<i32>, token // here
        %sum = addi %v, %one : tile<i32>
        %s = store_ptr_tko %data, %sum, order=weak, token=%t : token // there
        %was, %freed = atomic_rmw_tko %flags, %zero, order=«relaxed|release», scope=device, mode=xchg, token=%s : tile<i32>, token";
    let message = "data race on byte 0 of data: this load conflicts with the store by block \
                   [0, 0, 0] (block [1, 0, 0])";
    twins(20_000, body, message, &[20_000]);
}

#[test]
fn a_lock_that_is_taken_in_two_steps_fails_in_the_second_order() {
    let body = "%held = loop [] : token {
          «%old, %read = load_ptr_tko %flags|%old, %read = atomic_cas_tko %flags, %zero, %one», order=acquire, scope=device : tile<i32>, token
          %is_taken = trunci %old : tile<i1>
          if %is_taken { continue } else { yield }
          %set = store_ptr_tko %flags, %one, order=relaxed, scope=device, token=%read : token
          break [%set]
        }
        %s = store_ptr_tko %data, %one, order=weak, token=%held : token // here
        %freed = store_ptr_tko %flags, %zero, order=release, scope=device, token=%s : token";
    let message = "data race on byte 0 of data: this store conflicts with the store by block \
                   [1, 0, 0] (block [0, 0, 0])";
    twins(2, body, message, &[1]);
}

#[test]
fn the_last_block_to_count_sees_what_all_the_others_released() {
    let body = "%mine = offset %data, %id : tile<ptr<i32>>
        %put = store_ptr_tko %mine, %id, order=weak : token // there
        %old, %counted = atomic_rmw_tko %flags, %one, order=release, scope=device, mode=add, token=%put : tile<i32>, token
        %count = addi %old, %one : tile<i32>
        %is_last = cmpi %count, %blocks, comparison=equal, signedness=signed : tile<i1>
        if %is_last {
          %same, %passed = atomic_rmw_tko %flags, %zero, order=relaxed, scope=device, mode=add, token=%counted : tile<i32>, token
          %all, %seen = load_ptr_tko %flags, order=«relaxed|acquire», scope=device, token=%passed : tile<i32>, token
          %v, %t = load_ptr_tko %four, order=weak, token=%seen : tile<4xi32>, token // here
          %twice = addi %v, %v : tile<4xi32>
          %s = store_ptr_tko %four, %twice, order=weak, token=%t : token
          yield
        } else { yield }";
    let message = "data race on byte 0 of data: this load conflicts with the store by block \
                   [0, 0, 0] (block [3, 0, 0], element [0])";
    twins(4, body, message, &[0, 2, 4, 6]);
}

#[test]
fn a_plain_store_ends_what_a_release_published() {
    let body = format!(
        "%is_second = cmpi %id, %one, comparison=equal, signedness=signed : tile<i1>
         if %is_first {{
           %put = store_ptr_tko %data, %two, order=weak : token // there
           %sent = store_ptr_tko %flags, %two, order=release, scope=device, token=%put : token
           return
         }} else {{ yield }}
         if %is_second {{
           loop [] {{
             %now, %t = load_ptr_tko %flags, order=relaxed, scope=device : tile<i32>, token
             %is_unset = cmpi %now, %zero, comparison=equal, signedness=signed : tile<i1>
             if %is_unset {{ continue }} else {{ break }}
             continue
           }}
           «%u = store_ptr_tko %flags, %one, order=relaxed, scope=device :|%w, %u = atomic_rmw_tko %flags, %one, order=relaxed, scope=device, mode=xchg : tile<i32>,» token
           return
         }} else {{ yield }}
         {}
         %s = store_ptr_tko %data, %one, order=weak, token=%seen : token // here",
        wait("order=acquire, scope=device")
    );
    let message = "data race on byte 0 of data: this store conflicts with the store by block \
                   [0, 0, 0] (block [2, 0, 0])";
    twins(3, &body, message, &[1]);
}

#[test]
fn a_dependency_of_data_orders_nothing_within_a_block() {
    let body = "%v, %t = load_ptr_tko %four, order=weak : tile<4xi32>, token // there
                %w, %u = load_ptr_tko %four, order=weak : tile<4xi32>, token
                %both = join_tokens [%t, %u] : token
                %sum = addi %v, %lanes : tile<4xi32>
                %s = store_ptr_tko %four, %sum, order=weak, token=«%u|%both» : token // here";
    let message = "race within a block on byte 0 of data: no token orders this store after the \
                   earlier load (block [0, 0, 0], element [0])";
    twins(1, body, message, &[0, 1, 2, 3]);
}

#[test]
fn a_loop_carries_its_token() {
    let body = "%many = constant elements=[50000] : tile<i32>
        %last = for %zero, %many, %one, [%root] : token (%i: tile<i32>, %carried: token) {
          %s = store_ptr_tko %data, %i, order=weak, token=«%root|%carried» : token // here
          continue [%s]
        }";
    let message = "race within a block on byte 0 of data: no token orders this store after the \
                   earlier store (block [0, 0, 0])";
    twins(1, body, message, &[49_999]);
}

#[test]
fn a_store_must_not_overlap_itself() {
    let body = "%at = constant elements=[0, 1, 2, 1] : tile<4xi32>
        %to = offset %data4, %at : tile<4xptr<i32>>
        %s = store_ptr_tko %to, %at, order=«weak|relaxed, scope=tl_blk» : token // here";
    let message = "race within a block on byte 4 of data: two elements of this store write it \
                   (block [0, 0, 0], element [3])";
    twins(1, body, message, &[0, 1, 2]);
}

#[test]
fn a_dependent_launch_waits_before_it_touches_what_its_producer_does() {
    let producer = Twins::new(
        1,
        "%v, %t = load_ptr_tko %flags, order=weak : tile<i32>, token
         %s = store_ptr_tko %four, %lanes, order=weak : token",
    );
    let (_, summary) = producer.run(true, None).unwrap();
    assert!(!summary.waited_first);
    for (access, place, deed) in [
        ("%v, %t = load_ptr_tko %data, TOKEN : tile<i32>, token", "data: this load", "writes"),
        ("%t = store_ptr_tko %flags, %one, TOKEN : token", "flags: this store", "reads"),
    ] {
        let body = format!(
            "%unshared = offset %flags, %two : tile<ptr<i32>>
             %early = store_ptr_tko %unshared, %one, order=weak : token
             %shared, %read = load_ptr_tko %flags, order=weak : tile<i32>, token
             %waited = gdc_wait_tko token=%read : token
             {} // here",
            access.replace("TOKEN", "order=weak, token=«%read|%waited»")
        );
        let mut consumer = Twins::new(1, &body);
        assert!(consumer.run(false, None).unwrap().1.waited_first);
        consumer.producer = summary.uses.clone();
        let message = format!(
            "race with the previous kernel on byte 0 of {place} is not ordered after the wait \
             (block [0, 0, 0])"
        );
        let report = consumer.check(&message, &[0]);
        assert_eq!(report.notes().next().unwrap().1, format!("the previous kernel {deed} it here"));
    }
}

#[test]
fn a_signal_before_the_wait_is_told_to_the_next_launch() {
    let body = "%waited = gdc_wait_tko : token
                %signal = gdc_launch_dependents_tko token=«%root|%waited» : token";
    let waited_first = |is_mended| Twins::new(2, body).run(is_mended, None).unwrap().1.waited_first;
    assert_eq!([false, true].map(waited_first), [false, true]);
}
