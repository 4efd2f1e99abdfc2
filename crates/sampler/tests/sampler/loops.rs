//! Cycles in the output.

use pellucid_sampler::{Cycle, LoopDetector};

fn detect(output: impl IntoIterator<Item = u32>) -> LoopDetector {
    let mut detector = LoopDetector::default();
    for token in output {
        detector.push(token);
    }
    detector
}

#[test]
fn a_loop_takes_three_copies_and_thirty_two_tokens() {
    for (period, needed) in [(1, 32), (5, 32), (20, 60), (512, 1536)] {
        let output = |len| (1000..1007).chain((0..period as u32).cycle().take(len));
        assert_eq!(detect(output(needed - 1)).cycle(), None);
        assert_eq!(detect(output(needed + 9)).cycle(), Some(Cycle { period, start: 7, end: 7 + needed }));
    }
}

#[test]
fn a_list_whose_items_differ_is_not_a_loop() {
    assert_eq!(detect((10..500).flat_map(|item| [1, 2, 3, item, 4])).cycle(), None);
}

#[test]
fn cutting_back_forgets_the_loop() {
    let mut detector = detect([7; 40]);
    detector.truncate(32);
    assert!(detector.cycle().is_some());
    detector.truncate(31);
    assert_eq!(detector.push(8), None);
    detector.truncate(31);
    assert!(detector.push(7).is_some());
}
