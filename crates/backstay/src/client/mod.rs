//! One call: attempts, retries, fallbacks, structured output and embeddings.
