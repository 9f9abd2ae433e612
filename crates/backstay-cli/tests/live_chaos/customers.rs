//! Starts runs through the hosts' API, and remembers which were accepted.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use backstay::reqwest::Client;
use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use crate::host::{Host, TOKEN_FILE};
use crate::support::Project;

const CUSTOMERS: usize = 4;

pub struct Customers<'a> {
    project: &'a Project,
    client: Client,
    accepted: Mutex<BTreeSet<String>>,
}

impl<'a> Customers<'a> {
    pub fn new(project: &'a Project) -> Self {
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(2));
        Self { project, client: client.pool_max_idle_per_host(0).build().unwrap(), accepted: Mutex::default() }
    }

    pub fn accepted(&self) -> BTreeSet<String> {
        self.accepted.lock().unwrap().clone()
    }

    /// Orders for ever. An order that got no answer is sent again with its id, as a load balancer would send it.
    pub async fn order(&self, hosts: &[Host<'_>], mut random: Rng) {
        let customer = async |(name, mut random): (usize, Rng)| {
            for order in 0.. {
                let id = format!("order-{name}-{order}");
                while !self.is_accepted(&hosts[random.usize(..hosts.len())], &id).await {
                    sleep(Duration::from_millis(50)).await;
                }
                self.accepted.lock().unwrap().insert(id);
                sleep(Duration::from_millis(random.u64(..600))).await;
            }
        };
        join_all((0..CUSTOMERS).map(|name| (name, random.fork())).map(customer)).await;
    }

    async fn is_accepted(&self, host: &Host<'_>, id: &str) -> bool {
        let Some((api, token)) = host.api().zip(self.project.read(TOKEN_FILE)) else { return false };
        let body = json!({"agent": "a", "prompt": id, "run_id": id}).to_string();
        let Ok(response) = self.client.post(format!("{api}/runs")).bearer_auth(token.trim()).body(body).send().await
        else {
            return false;
        };
        let status = response.status();
        assert!(!status.is_client_error(), "{id}: {status}: {:?}", response.text().await);
        status.is_success()
    }
}
