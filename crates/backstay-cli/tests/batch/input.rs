use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use crate::rig::Rig;
use crate::support::{assert_contains, finish, run};

async fn answers(file: &str, input: impl AsRef<[u8]>, prompt: &str) -> (Vec<String>, Rig) {
    let rig = Rig::new("", |_| None).await;
    rig.project.write(file, input);
    let ran = run(&mut rig.command_on(file, &["--prompt", prompt])).await;
    let answers = rig.answers();
    assert_eq!(ran.status, i32::from(answers.contains(&"failed".to_owned())), "{ran:#?}");
    (answers, rig)
}

#[tokio::test]
async fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "id,text\n1,\"é, \"\"b\"\"\"\n2,\"two\nlines\"\n3,{id}; x|y\n";
    let tabs = "ID\tText\r\n1\t\"é, \"\"b\"\"\"\r\n2\t\"two\r\nlines\"\r\n3\t{id}; x|y\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{tabs}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        clean.into(),
        format!("```csv\n{clean}```\n").into_bytes(),
        utf16,
        format!("\u{feff}{}\u{1a}", clean.replace('\n', "\r")).into_bytes(),
        format!("Text\nExported,2027-01-02\n\n,\n{clean},\n \n").into_bytes(),
        "sep=;\nTEXT;id;\né, \"b\";1;\n;;\n\"two\nlines\";2\nTEXT;id;\n\"{id}; x|y\";3;;".into(),
        "id , text\n1 , \"é, \"\"b\"\"\"\n2 , \"two\nlines\" \n3 , {id}; x|y\n".into(),
    ];
    for input in variants {
        let (answers, _) = answers("in.csv", &input, "{id}: {text}").await;
        assert_eq!(answers, ["1: é, \"b\"", "2: two\nlines", "3: {id}; x|y"], "{}", input.escape_ascii());
    }
}

#[tokio::test]
async fn one_column_needs_no_quotes() {
    let (answers, _) = answers("in.csv", "Text\na, b; c\n\"Hi\" she said\n\"x, y\"\n", "{text}").await;
    assert_eq!(answers, ["a, b; c", "\"Hi\" she said", "x, y"]);
}

#[tokio::test]
async fn a_malformed_row_spoils_only_itself() {
    let input = b"id,text\n1,\"open\n2,b\n3,\"c\"\n4,too,many\n5\n6,caf\xe9\n7,\n8,\"never closed\n9,i\n";
    let (answers, rig) = answers("in.csv", input, "{text}").await;
    assert_eq!(answers, ["failed", "b", "c", "failed", "failed", "failed", "failed", "failed", "i"]);
    assert_eq!(rig.server.request_count(), 3);
    let said = |row: usize| rig.lines()[row - 1]["error"]["message"].as_str().unwrap().to_owned();
    assert_contains(&said(1), &["line 2", "quote"]);
    assert_contains(&said(4), &["line 5", "needs quotes"]);
    assert_contains(&said(6), &["line 7", "UTF-8"]);
}

#[tokio::test]
async fn json_values_are_put_in_as_they_were_written() {
    let input = "\u{feff}{\"Text\": \"a\\nb\"}\r\n\r\n{\"text\": 123456789012345678901234.10}\n{\"text\": \n[1]\n\
                 {\"other\": 1}\n{\"text\": {\"k\": [true]}}\n{\"text\": null}";
    let (answers, _) = answers("rows", input, "<{text}>").await;
    let expected = ["<a\nb>", "<123456789012345678901234.10>", "failed", "failed", "failed", "<{\"k\": [true]}>", "<>"];
    assert_eq!(answers, expected);
}

#[tokio::test]
async fn comments_and_pythons_floats_spoil_no_row() {
    let input = r#"// exported
                   {"text": "\" NaN \\", "score": NaN}
                   # more
                   {"text": -Infinity}
                   {"text": NaN}"#;
    assert_eq!(answers("rows", input, "<{text}>").await.0, ["<\" NaN \\>", "<-Infinity>", "<>"]);
}

#[tokio::test]
async fn a_pipe_is_read_and_resumed_like_a_file() {
    let rig = Rig::new("", |_| None).await;
    for file in ["-", "/dev/stdin"] {
        let mut child = rig.command_on(file, &[]).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"id;text\n1;a\n2;b\n").await.unwrap();
        assert_eq!(finish(child).await.json(0)["succeeded"], 2);
    }
    assert_eq!((rig.answers(), rig.server.request_count()), (vec!["a".to_owned(), "b".to_owned()], 2));
}

#[tokio::test]
async fn what_no_row_could_pass_is_refused_before_any_call() {
    let cases: [(&[u8], &[&str]); 8] = [
        (b"Report\nid;Texts;lang\n1;a;en\n", &["no column `text`", "nearest is `Texts`", "id, Texts, lang"]),
        (b"id,kind,body\n1,text,a\n2,image,b\n", &["no column `text`", "id, kind, body"]),
        (b"{\"id\": 1, \"txet\": \"a\"}\n", &["no column `text`", "nearest is `txet`"]),
        (b"Text,TEXT\na,b\n", &["2 columns are named `text`"]),
        (b"[\n{\"text\": \"a\"}\n]\n", &["JSON array"]),
        (b"{\"text\":\n\"a\"}\n", &["no line is a whole object"]),
        (b"PK\x03\x04\x14\x00", &["save it as CSV"]),
        (b"\n \n", &["is empty"]),
    ];
    for (input, expected) in cases {
        let rig = Rig::new(input, |_| None).await;
        assert_contains(&rig.batch(&[]).await.refusal(), expected);
        assert_eq!((rig.server.request_count(), rig.project.read("out.jsonl")), (0, None));
    }
}

#[tokio::test]
async fn totals_and_units_are_named_and_run_nothing_until_they_are_settled() {
    let cases = [
        ("text,kg,usd\n,kg,$\na,1,2\nb,3,4\n", "line 2 looks like a row of units"),
        ("n,text,v\nkg,,km/h\n1,a,2\n3,b,4\n", "line 2 looks like a row of units"),
        ("n,text,v\n-,,-\n1,a,2\n3,b,4\n", "line 2 looks like a row of units"),
        ("text,v\n,lux\na,1\nb,3\n", "line 2 looks like a row of units"),
        ("text,kg,usd\n(words),[kg],-\na,1,2\nb,3,4\n", "line 2 looks like a row of units"),
        ("text,kg,usd\na,1,2\nb,3,4\nGrand total:,4,$6.00\n\n", "line 4 looks like a row of totals"),
        ("id,text,usd\nEast,a,2\nEast Total,,2\n2,b,4\n", "line 3 looks like a row of totals"),
        ("id,text,usd\n1,a,2\n2,b,4\n,,6\n", "line 4 looks like a row of totals"),
    ];
    for (input, doubt) in cases {
        let rig = Rig::new(input, |_| None).await;
        assert_contains(&rig.batch(&[]).await.refusal(), &[doubt, "--doubtful-rows skip"]);
        assert_eq!(rig.server.request_count(), 0);
        assert_contains(&rig.batch(&["--doubtful-rows", "skip"]).await.stderr, &["1 row left out", doubt]);
        assert_eq!(rig.answers(), ["a", "b"]);
        let flags = ["--doubtful-rows", "send", "--prompt", "<{text}>", "--restart"];
        assert_eq!(rig.batch(&flags).await.json(0)["succeeded"], 3);
    }
}

#[tokio::test]
async fn data_that_only_resembles_totals_or_units_is_data() {
    let input = "text,stars,note\nok,n/a,\ntotal rubbish,1,\ntotal,2,3\nTotal,5,my sum\n";
    assert_eq!(answers("in.csv", input, "{text}").await.0, ["ok", "total rubbish", "total", "Total"]);
    assert_eq!(answers("in.csv", "text\nkg\n5\nTotal\n", "{text}").await.0, ["kg", "5", "Total"]);
    assert_eq!(answers("in.csv", "id,text\nT1,great\n2,10/10\n3,bad\n", "{text}").await.0, ["great", "10/10", "bad"]);
    assert_eq!(
        answers("in.csv", "to,text\nHello,Call me\n#1234,555-1234\n", "{text}").await.0,
        ["Call me", "555-1234"]
    );
}

#[tokio::test]
async fn only_the_totals_are_skipped_and_even_a_quiet_batch_says_which() {
    for first in ["Crest", "Colgate"] {
        let input = format!("text,price,note\n{first},3.99,\nColgate Total,4.99,\nOral-B,2.99,\nTotal,11.97,\n");
        let rig = Rig::new(input, |_| None).await;
        let ran = rig.batch(&["--doubtful-rows", "skip", "-q"]).await;
        assert_eq!(rig.answers(), [first, "Colgate Total", "Oral-B"]);
        assert_eq!(ran.json(0)["skipped_lines"], serde_json::json!([5]));
        assert_contains(&ran.stderr, &["1 row left out: line 5"]);
    }
}

#[tokio::test]
async fn a_lone_name_above_a_line_that_could_be_the_header_is_not_guessed_at() {
    let one_column = "text\nGreat\nBroke\nText; updated\nFine; really\n";
    for input in [one_column, "Text,,\n\n\nid,text,lang\n1,a,en\n"] {
        assert_contains(&Rig::new(input, |_| None).await.batch(&[]).await.refusal(), &["line 1 and line 4", "quotes"]);
    }
    let quoted = one_column.replace("Text; updated", "\"Text; updated\"");
    assert_eq!(answers("in.csv", quoted, "{text}").await.0, ["Great", "Broke", "Text; updated", "Fine; really"]);
}
