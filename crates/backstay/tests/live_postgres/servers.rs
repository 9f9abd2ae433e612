//! The servers that the script has started.

/// The URL of a database on one of them: `15`, `NEWEST` or `PGBOUNCER`.
pub fn server(name: &str) -> String {
    std::env::var(format!("LIVE_POSTGRES_{name}")).expect("run scripts/live/postgres.sh")
}

/// Makes an empty database on the server at `url`, and gives its URL. Its name starts with `name`.
pub async fn fresh_database(url: &str, name: &str) -> String {
    let database = format!("{name:.40}_{:016x}", fastrand::u64(..));
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client.batch_execute(&format!("CREATE DATABASE \"{database}\"")).await.unwrap();
    format!("{}/{database}", url.rsplit_once('/').unwrap().0)
}
