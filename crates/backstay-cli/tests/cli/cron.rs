use serde_json::json;

use crate::support::{Project, assert_contains};

const FLAGS: [&str; 7] = ["cron", "--tz", "America/New_York", "--after", "2027-03-13T00:00:00-05:00", "--count", "2"];

#[tokio::test]
async fn lists_fires_across_a_clock_change() {
    let ran = Project::new().run(&[&FLAGS[..], &["--json", "30 2 * * *"]].concat()).await;
    assert_eq!(ran.json(0), json!({"fires": ["2027-03-13T07:30:00Z", "2027-03-14T07:00:00Z"]}));
}

#[tokio::test]
async fn people_get_local_time() {
    let ran = Project::new().run(&[&FLAGS[..], &["30 2 * * *"]].concat()).await;
    assert_eq!(ran.stdout, "Sat 2027-03-13 02:30:00 -05:00\nSun 2027-03-14 03:00:00 -04:00\n");
}

#[tokio::test]
async fn a_bad_expression_or_zone_is_refused() {
    let project = Project::new();
    assert_contains(&project.run(&["cron", "--json", "-1 * * * *"]).await.refusal(), &["-1"]);
    assert_contains(&project.run(&["cron", "--json", "--tz", "Mars/Base", "@daily"]).await.refusal(), &["Mars/Base"]);
}
