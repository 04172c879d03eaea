//! `benchmark`. How fast it finds anything is no matter for a test.

use crate::farm::{Farm, ONE_DEVICE};
use crate::support::json;

#[test]
fn a_campaign_is_counted_over_the_time_that_the_floor_took() {
    let command = format!("benchmark {ONE_DEVICE} --jobs 2 --cases 40 --statements 10");
    let rows = json(&mut Farm::new().command(&command));
    let [row] = rows.as_array().unwrap().as_slice() else {
        panic!("{rows}");
    };
    assert_eq!(row["workers"], 2);
    let [floor, campaign] = ["floor", "campaign"].map(|name| row[name].as_f64().unwrap());
    let finished = campaign * 40.0 / floor;
    assert!(
        finished > 0.5 && (finished - finished.round()).abs() < 1e-6,
        "{row}"
    );
}
