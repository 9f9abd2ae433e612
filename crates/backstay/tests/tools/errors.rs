use std::io;

use backstay::model::ResultStatus;
use backstay::{ToolError, tool};
use serde_json::json;

use crate::support::result;

#[tokio::test]
async fn an_unknown_outcome_is_found_inside_an_io_error() {
    let wrappers: [fn() -> io::Error; 2] = [
        || io::Error::other(io::Error::new(io::ErrorKind::TimedOut, "no answer")),
        || io::Error::other(ToolError::unknown_outcome("no answer")),
    ];
    for wrapped in wrappers {
        let pay = tool("pay").try_execute(move |(): ()| async move { Err::<(), _>(wrapped()) });
        let failed = result(vec![pay], "pay", json!({})).await;
        assert_eq!((failed.status, failed.content.lines().next()), (ResultStatus::Unknown, Some("Error: no answer")));
    }
}
