//! `backstay embed`: one vector for each text.

use backstay::call::EmbedRequest;

use crate::console::Console;
use crate::failure::CommandResult;
use crate::flags::{BoundFlags, ModelFlags};
use crate::model::Clients;
use crate::settings::apply_bounds;
use crate::signal;
use crate::variables::Variables;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The texts
    #[arg(required = true, value_name = "TEXT")]
    texts: Vec<String>,
    /// The length of each vector, where the model lets you choose
    #[arg(long, value_name = "N")]
    dimensions: Option<u32>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    bounds: BoundFlags,
}

pub async fn run(args: Args, console: &Console) -> CommandResult {
    let model = args.model.required()?;
    let client = Clients::new(console, &Variables::default()).of(&model, &[])?;
    let mut request = EmbedRequest::new(&model.name, args.texts).cancellation_token(signal::cancellation_token()?);
    request.dimensions = args.dimensions;

    console.status(&format!("waiting for {}", model.name));
    let response = client.embed(apply_bounds!(request, args.bounds.into())).await?;
    if console.wants_json() {
        return console.json(&response);
    }
    response.embeddings.iter().try_for_each(|vector| console.json(vector))
}
