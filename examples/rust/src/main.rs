//! Continues a prompt with the likeliest tokens. The arguments are how many, and the prompt's ids.
//!
//!     milliner compile model.onnx --state 'past_key_values.*=present.*' --output 'logits[:, -1]' \
//!         --bindings rust -o out
//!     cargo run 20 1 9 4

use std::process::ExitCode;

fn generate(count: usize, prompt: &[i64]) -> Result<(), model::Error> {
    let mut state = model::ModelState::new(1, prompt.len() + count)?;
    let mut new = prompt.to_vec();
    // The first call takes the whole prompt, and each later one the token before it.
    for _ in 0..count {
        let mask = vec![1; state.length() + new.len()];
        let logits = model::model(&mut state, new.len(), mask.len(), &new, &mask)?;
        let best = (0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b]));
        new = vec![best.expect("there is a vocabulary") as i64];
        println!("{}", new[0]);
    }
    Ok(())
}

fn main() -> ExitCode {
    let numbers: Result<Vec<i64>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let outcome = match numbers.as_deref() {
        Ok([count, prompt @ ..]) if *count > 0 && !prompt.is_empty() => {
            generate(*count as usize, prompt).map_err(|error| error.to_string())
        }
        _ => Err("usage: generate COUNT TOKEN_ID...".into()),
    };
    outcome.map_or_else(
        |message| {
            eprintln!("{message}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
