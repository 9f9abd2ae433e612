//! Deterministic fixtures shared by the replay server and the benchmark.

pub const MODEL: &str = "gpt-4o";
pub const CLAUDE: &str = "claude-sonnet-4-5";
pub const EVENTS: usize = 20_000;
pub const PACED_EVENTS: usize = 4_000;
pub const HELD_EVENTS: usize = 20;
pub const ANSWER: &str = "The capital of France is Paris, which lies on the Seine in the north of the country.";
pub const MESSAGES: usize = 200;
pub const MESSAGE_BYTES: usize = 2048;
pub const VECTORS: usize = 256;
pub const DIMENSIONS: usize = 1536;

const WORDS: [&str; 32] = [
    " the", " of", " and", " model", " stream", " to", " request", " a", " in", " that", " is", " client", ",", " for",
    " with", " retry", " token", " it", " as", " server", " on", " be", " by", " error", ".", " this", " not", " tool",
    " result", " when", " \"ok\"", ".\n",
];

pub fn mix(i: usize) -> u64 {
    let x = (i as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    x ^ (x >> 27)
}

pub fn token(i: usize) -> &'static str {
    WORDS[(mix(i) >> 20) as usize % WORDS.len()]
}

pub fn text_len(events: usize) -> usize {
    (0..events).map(|i| token(i).len()).sum()
}

/// ASCII prose in which about 2% of the bytes need a JSON escape.
pub fn prose(seed: usize, bytes: usize) -> String {
    let mut s: String = (0..bytes).map(|i| token(seed * 4096 + i)).collect();
    s.truncate(bytes);
    s.shrink_to_fit();
    s
}

/// A JSON object of about `bytes` bytes, and the number of items in it.
pub fn object(bytes: usize) -> (String, usize) {
    let (mut s, mut n) = (String::from(r#"{"title":"report","items":["#), 0);
    while s.len() < bytes {
        let (comma, text) = (if n == 0 { "" } else { "," }, serde_json::json!(prose(n, 60)));
        s += &format!(r#"{comma}{{"id":{n},"name":"item {n}","text":{text}}}"#);
        n += 1;
    }
    (s + "]}", n)
}

pub fn component(vector: usize, i: usize) -> f32 {
    ((mix(vector * DIMENSIONS + i) >> 40) as f32 / (1 << 24) as f32 - 0.5) / 10.0
}

/// A delta of a less tidy answer: one token or several, some of them not ASCII or in need of escapes.
pub fn varied_token(i: usize) -> String {
    const RARE: [&str; 8] = [" naïve", " 世界", " 🌍", "\n\n", "\t", " \\n", " “quoted”", " —"];
    let pick = |n: usize| if mix(n) % 11 == 0 { RARE[mix(n + 1) as usize % RARE.len()] } else { token(n) };
    (0..[1, 1, 1, 1, 2, 2, 3, 8][mix(i + 7) as usize % 8]).map(|n| pick(i * 8 + n)).collect()
}
