use backstay::ErrorCode;
use backstay::schedule::Cron;
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn fires(expression: &str, tz: &str, after: &str, count: usize) -> Vec<String> {
    let cron = Cron::new(expression, tz).unwrap();
    cron.fires_after(after.parse().unwrap()).take(count).map(|fire| fire.strftime("%m-%d %H:%M").to_string()).collect()
}

#[test]
fn each_fire_gets_the_offset_of_its_own_date() {
    assert_eq!(fires("0 10 * * *", "Europe/Berlin", "2027-10-30T00:00:00Z", 2), ["10-30 08:00", "10-31 09:00"]);
    let json = serde_json::to_string(&Cron::new(" 0  10 * * * ", "europe/berlin").unwrap()).unwrap();
    assert_eq!(json, r#"{"expression":"0 10 * * *","tz":"Europe/Berlin"}"#);
}

#[test]
fn a_fixed_time_fires_once_after_a_gap_and_once_in_a_repeated_hour() {
    let new_york = |expression, after| fires(expression, "America/New_York", after, 2);
    assert_eq!(new_york("15,45 2 * * *", "2027-03-14T00:00:00Z"), ["03-14 07:00", "03-15 06:15"]);
    assert_eq!(new_york("30 1 * * *", "2027-11-07T00:00:00Z"), ["11-07 05:30", "11-08 06:30"]);
    assert_eq!(new_york("30 1 * * *", "2027-11-07T06:10:00Z"), ["11-08 06:30", "11-09 06:30"]);
}

#[test]
fn other_jobs_follow_real_time() {
    assert_eq!(fires("30 * * * *", "Europe/Helsinki", "2027-10-31T00:00:00Z", 2), ["10-31 00:30", "10-31 01:30"]);
    assert_eq!(fires("30 * * * *", "Europe/Helsinki", "2027-10-31T01:45:00Z", 1), ["10-31 02:30"]);
    // A step that leaves one value is still a star.
    assert_eq!(fires("*/60 1 * * *", "America/New_York", "2027-11-07T00:00:00Z", 2), ["11-07 05:00", "11-07 06:00"]);
}

#[test]
fn the_day_fields_are_alternatives_unless_one_starts_with_a_star() {
    let days = |expression| fires(expression, "UTC", "2027-06-01T00:00:00Z", 3);
    assert_eq!(days("0 0 9 * mon"), ["06-07 00:00", "06-09 00:00", "06-14 00:00"]);
    assert_eq!(days("0 0 */2 * mon"), ["06-07 00:00", "06-21 00:00", "07-05 00:00"]);
}

#[test]
fn last_and_nth_days_work() {
    let days = |expression| fires(expression, "UTC", "2027-06-01T00:00:00Z", 2);
    assert_eq!(days("0 0 L * *"), ["06-30 00:00", "07-31 00:00"]);
    assert_eq!(days("0 0 ? * FRI#2"), ["06-11 00:00", "07-09 00:00"]);
    assert_eq!(days("0 0 5W * *"), ["06-04 00:00", "07-05 00:00"]);
}

#[test]
fn an_error_names_its_cause() {
    for (expression, tz, cause) in [
        ("* * * *", "UTC", "found 4"),
        ("0 24 * * *", "UTC", "\"24\" does not fit the hour field"),
        ("*/90 * * * *", "UTC", "a step is from 1 to 60, not 90"),
        ("1,,2 * * * *", "UTC", "empty entry"),
        ("5/15 * * * *", "UTC", "minute field"),
        ("0 22-2 * * *", "UTC", "hour field"),
        ("0 0 30 2 *", "UTC", "never fires"),
        ("@reboot", "UTC", "@hourly"),
        ("@daily", "Paris", "unknown time zone \"Paris\""),
        (&"1,".repeat(600), "UTC", "at most 1024 bytes"),
    ] {
        let error = Cron::new(expression, tz).unwrap_err();
        assert!(error.code == ErrorCode::Configuration && error.message.contains(cause), "{expression}: {error}");
    }
}

#[test]
fn the_ends_of_time_do_not_panic() {
    let cron = Cron::new("* * * * *", "Pacific/Kiritimati").unwrap();
    assert_eq!(cron.next_after(Timestamp::MAX), None);
    assert_ne!(cron.next_after(Timestamp::MIN), Some(Timestamp::MIN));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_next_fire_is_always_later(
        expression in prop::sample::select(&["30 * * * *", "30 2 * * *", "*/7 1-3 * * *", "0 0 * * *", "*/20 45 3 * * *"]),
        (tz, change) in prop::sample::select(&[
            ("Europe/Helsinki", "2027-10-31T01:00:00Z"),
            ("America/New_York", "2027-03-14T07:00:00Z"),
            ("Australia/Lord_Howe", "2027-04-03T15:00:00Z"),
        ]),
        millis in -7_200_000..7_200_000_i64,
    ) {
        let after = change.parse::<Timestamp>().unwrap() + jiff::SignedDuration::from_millis(millis);
        prop_assert!(Cron::new(expression, tz).unwrap().next_after(after).unwrap() > after);
    }

    #[test]
    fn no_expression_panics(expression in "([0-9*,/LW#?é-]{1,4} ){4,5}[0-9*,/LW#?+a-z-]{1,4}") {
        if let Ok(cron) = Cron::new(&expression, "UTC") {
            prop_assert!(cron.next_after(Timestamp::UNIX_EPOCH).is_some());
        }
    }
}
