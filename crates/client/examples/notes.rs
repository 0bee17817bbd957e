//! Creates a sealed keyring and a table of notes, and searches them.
//!
//! It connects as psql does, to a database with the extension:
//!
//! ```sh
//! BSSE_PASSWORD='a long passphrase' cargo run --example notes -- "$(bsse-worker public-key --key FILE)"
//! ```

use std::{env, error::Error};

use bsse_client::{
    Anchor, ColumnLabel, Command, Credentials, IndexShape, Intent, Kind, Printed, Secret, Session,
    Trust,
};

const NOTES: [&str; 2] = ["Order more clay.", "The kiln is booked for Friday."];

fn main() -> Result<(), Box<dyn Error>> {
    let worker = env::args().nth(1).ok_or("give the worker's public key")?.parse()?;
    let password = Secret::new(env::var("BSSE_PASSWORD").map_err(|_| "set BSSE_PASSWORD")?);
    let ana = Credentials { keyring: "notes".into(), member: "ana".into(), password };

    let (mut sql, database) = bsse_client::connect(None)?;
    let trust = Trust::open(env::var("BSSE_TRUST").unwrap_or("notes-trust.toml".into()), &database);
    trust.set_anchor(Anchor::Pinned(worker))?;
    println!("Recovery key: {}", *bsse_client::create_keyring(&mut sql, &trust, &ana)?);
    let session = Session::login(&mut sql, &trust, &ana)?;
    session.join(&mut sql, false)?;

    sql.batch_execute("CREATE TABLE public.note (id int PRIMARY KEY, body bsse_text)")?;
    session.authorize(&mut sql, Command::CreateSearchIndex(IndexShape::new(&["body"], &[])))?;
    sql.batch_execute("SELECT bsse_create_search_index('note', '{body}')")?;

    let for_body = Intent::Store(Some(ColumnLabel::of("public", "note", "body")));
    for (id, note) in (1i32..).zip(NOTES) {
        let body = session.seal(Kind::Text, for_body, note.as_bytes())?;
        sql.execute("INSERT INTO note VALUES ($1, $2)", &[&id, &body])?;
    }

    let search = "SELECT id::bigint, bsse_headline(body, $1, 'note') \
                  FROM note JOIN bsse_search($1, 'note', top => 10) USING (id) ORDER BY rank";
    for row in sql.query(search, &[&session.seal_query("kiln OR glaze")?])? {
        let snippet = session.open(row.try_get::<_, Printed>(1)?.as_ref())?;
        println!("{}: {}", row.try_get::<_, i64>(0)?, str::from_utf8(&snippet.bytes)?);
    }
    Ok(())
}
