//! The API's futures and streams can be spawned, and its handles shared. The compiler is the judge.
#![cfg(all(feature = "batch", feature = "mcp", feature = "schedule"))]
#![allow(dead_code, reason = "these only have to compile")]

use std::time::Duration;

use backstay::call::EmbedRequest;
use backstay::schedule::{ScheduledJob, Scheduler, Stop};
use backstay::store::RunFilter;
use backstay::tool::mcp::McpServer;
use backstay::{Agent, ChatRequest, Client, Decision, Error, Result, Retry, Store, Tool};
use futures_util::{StreamExt, stream};

fn handles() -> impl Send + Sync + 'static {
    None::<(Client, Agent, Tool, Store, Scheduler, ScheduledJob, McpServer, Retry, Error)>
}

fn calls(client: Client, request: ChatRequest) -> impl Future<Output = Result<()>> + Send + 'static {
    Box::pin(async move {
        client.generate(request.clone()).await?;
        client.stream(request.clone()).await?.next().await;
        client.generate_object::<u32>(request.clone()).await?;
        client.stream_object::<u32>(request).await?.next().await;
        Retry::default().run(|| client.embed(EmbedRequest::new("model", ["text"]))).await.map(drop)
    })
}

fn runs(agent: Agent, store: Store) -> impl Future<Output = Result<()>> + Send + 'static {
    Box::pin(async move {
        agent.run_messages(agent.run("go").await?.transcript).await?;
        agent.prompt_object::<u32>("go").await?;
        agent.stream("go").next().await;
        agent.resume("id").outcome().await?;
        agent.conversation("id").prompt("go").await?;
        agent.batch("name").run(stream::iter([("key".to_owned(), "go")])).await?.next().await;
        McpServer::http("url").connect().await?.close().await;
        store.recover([agent]).await?;
        store.decide("run", "call", Decision::Approve, "me").await?;
        store.runs(RunFilter::default()).await?;
        Store::open("path").await?.shutdown(Duration::ZERO).await
    })
}

fn jobs(agent: Agent, scheduler: Scheduler) -> impl Future<Output = Result<()>> + Send + 'static {
    Box::pin(async move {
        let job = agent.cron("@daily").invoke("go").await?;
        job.trigger_now().await?;
        job.events().next().await;
        job.stop(Stop::Drain(Duration::ZERO)).await;
        scheduler.every(Duration::MAX).invoke(|_| async { Ok(()) }).await?.wait().await;
        scheduler.shutdown(Duration::ZERO).await;
        Ok(())
    })
}
