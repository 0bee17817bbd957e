//! Simulated sensors write through ordinary connections with no login, and an analyst finds their
//! readings. The server sees no key, reading or word.
//!
//! It connects as psql does, to a database with the extension:
//!
//! ```sh
//! BSSE_PASSWORD='a long passphrase' cargo run --example sensors -- "$(bsse-worker public-key --key FILE)"
//! ```

use std::{env, error::Error};

use bsse_client::{Anchor, Credentials, Printed, Secret, Session, Trust};
use bsse_crypto::fill_random;
use bsse_device::{DeviceKey, Reading, Sealed, Shape};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Each sensor, with the minute at which it smells smoke.
const SENSORS: [(&str, Option<u32>); 3] = [("attic", Some(17)), ("hall", None), ("kiln", Some(42))];

fn main() -> Result<()> {
    let worker = env::args().nth(1).ok_or("give the worker's public key")?.parse()?;
    let password = Secret::new(env::var("BSSE_PASSWORD").map_err(|_| "set BSSE_PASSWORD")?);
    let ana = Credentials { keyring: "sensors".into(), member: "ana".into(), password };

    let (mut sql, database) = bsse_client::connect(None)?;
    let trust_file = env::var("BSSE_TRUST").unwrap_or("sensors-trust.toml".into());
    let trust = Trust::open(trust_file, &database);
    trust.set_anchor(Anchor::Pinned(worker))?;
    println!("Recovery key: {}", *bsse_client::create_keyring(&mut sql, &trust, &ana)?);
    let analyst = Session::login(&mut sql, &trust, &ana)?;
    analyst.join(&mut sql, false)?;
    sql.batch_execute("CREATE TABLE reading (id serial, body bsse_text, filter bsse_bloom)")?;

    for (place, smoke_at) in SENSORS {
        let key = analyst.create_device_key(&mut sql, place, 128, 9)?;
        run_sensor(&key, place, smoke_at)?;
    }

    let search = "SELECT body FROM reading \
                  WHERE bsse_matches(filter, body, bsse_trapdoor('*', $1::bsse_text)) ORDER BY id";
    for row in sql.query(search, &[&analyst.seal_word("smoke")?])? {
        let body = analyst.open(row.try_get::<_, Printed>(0)?.as_ref())?;
        println!("{}", str::from_utf8(&body.bytes)?);
    }
    Ok(())
}

/// An hour in the life of a sensor, which has its key and nothing else of bsse's.
fn run_sensor(key: &str, place: &str, smoke_at: Option<u32>) -> Result<()> {
    let key: DeviceKey = key.parse()?;
    let (mut sql, _) = bsse_client::connect(None)?;
    let (mut body, mut filter) = ([0; Sealed::len_for(63)], [0; Shape::DEFAULT.filter_len()]);
    for minute in 0..60 {
        let air = if smoke_at == Some(minute) { "SMOKE" } else { "clear" };
        let text = format!("{place} 09:{minute:02} temp={} {air}", 18 + minute / 10);
        let body = key.seal(Reading::Text(&text), fill_random, &mut body)?.to_string();
        let filter = key.filter(&text, fill_random, &mut filter)?.to_string();
        let insert = "INSERT INTO reading (body, filter) VALUES ($1::text, $2::text)";
        sql.execute(insert, &[&body, &filter])?;
    }
    Ok(())
}
