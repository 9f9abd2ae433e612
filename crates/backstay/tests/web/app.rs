//! An app with the routes mounted.

use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::http::request::Parts;
use backstay::web::{Events, Grant, mount_events};
use backstay::{Store, Tool, ToolError, tool};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// Far more than anything needs, also on an overloaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Lets in whoever names a user. `operator` sees errors whole, and `manager` may approve.
pub fn events(store: &Store) -> Events {
    Events::new(store.clone(), async |request: Parts, _| {
        let user = request.headers.get("x-user").ok_or(StatusCode::UNAUTHORIZED)?.to_str().unwrap();
        let grant = Grant::to(user).context(json!({ "tenant": format!("{user}-tenant") }));
        Ok(match user {
            "operator" => grant.with_error_details(),
            "manager" => grant.may_approve(),
            _ => grant,
        })
    })
}

/// Serves until the test ends, and gives the URL that the routes are under.
pub async fn serve(events: Events) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/api", listener.local_addr().unwrap());
    let app = Router::new().nest("/api", mount_events(Router::new(), events).unwrap());
    tokio::spawn(async { axum::serve(listener, app).await });
    url
}

pub fn find_order() -> Tool {
    tool("find_order").description("Finds an order").raw_schema(json!({"type": "object"})).execute_raw(
        async |arguments: Value| match arguments["id"].as_u64() {
            Some(7) => Ok(json!({ "cents": 4200 })),
            _ => Err(ToolError::failed("db.internal:5432 has no such row")),
        },
    )
}

pub fn refund() -> Tool {
    let refund = tool("refund").description("Refunds").raw_schema(json!({"type": "object"})).requires_approval();
    refund.execute_raw(async |_: Value| Ok::<_, ToolError>("refunded"))
}

pub async fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let found = async {
        loop {
            match probe().await {
                Some(value) => return value,
                None => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, found).await.expect("it never happened")
}
