//! Statements and what must become of them.
//!
//! An outcome is written as `verbatim`, as `!` and a SQLSTATE, or as the sealed values in order:
//! `ibis>keeper.tag` is stored, `ibis=` probes equality, `ibis<` order, `ib%~` a pattern (`~*`
//! folding case), and `gas?` is a query.

mod clients;
mod definitions;
mod inheritance;
mod marker;
mod pinning;
mod queries;
mod text;

use std::collections::HashMap;

use crate::{Action, Catalog, Context, Intent, Origin, Plan, Prepared, Refusal, Slot, analyse};

const SCHEMA: &str = "
    CREATE TABLE public.keeper (id int PRIMARY KEY, tag bsse_text, memo bsse_text, wing int);
    CREATE TABLE public.mail (id bigint, sent_at bsse_timestamptz, sender bsse_text, subject bsse_text, body bsse_text);
    CREATE DOMAIN address AS bsse_citext;
    CREATE TABLE public.kinds (id int, n bsse_int4, big bsse_int8, price bsse_numeric, flag bsse_bool, day bsse_date,
                               doc bsse_jsonb, labels bsse_text[], email address, note text);
    CREATE TABLE public.wings (id int, name text);
    CREATE TABLE public.pgbench_accounts (aid int, bid int, abalance int, filler char(84))";

const FUNCTIONS: &str = "lower upper now concat to_jsonb generate_series set_config query_to_xml \
    json_populate_record json_to_record jsonb_each string_agg row_number percentile_disc version \
    current_schema max _pg_expandarray";

/// A connection on which every statement that is sent succeeds.
#[derive(Clone)]
struct Connection {
    catalog: Catalog,
    prepared: HashMap<String, Prepared>,
    standard_strings: bool,
    parameters: Option<usize>,
}

impl Connection {
    fn new() -> Self {
        let mut catalog = Catalog::default();
        catalog.function_names.extend(FUNCTIONS.split_whitespace().map(str::to_owned));
        let mut connection =
            Self { catalog, prepared: HashMap::new(), standard_strings: true, parameters: None };
        connection.run(SCHEMA).unwrap();
        connection
    }

    /// One that sends Parse messages.
    fn extended() -> Self {
        Self { parameters: Some(0), ..Self::new() }
    }

    fn plan(&self, sql: &str) -> Result<Plan, Refusal> {
        let Self { catalog, prepared, standard_strings, parameters } = self;
        let (standard_strings, parameters) = (*standard_strings, *parameters);
        analyse(sql, &Context { catalog, prepared, standard_strings, parameters })
    }

    fn run(&mut self, sql: &str) -> Result<Plan, Refusal> {
        let plan = self.plan(sql)?;
        for statement in &plan.statements {
            if let Some(catalog) = &statement.catalog {
                self.catalog = catalog.clone();
            }
            if let Action::Prepare { name, prepared } = &statement.action {
                self.prepared.insert(name.clone(), prepared.clone());
            }
        }
        Ok(plan)
    }

    fn outcome(&self, sql: &str) -> String {
        let plan = match self.plan(sql) {
            Ok(plan) if plan.is_verbatim() => return "verbatim".to_owned(),
            Ok(plan) => plan,
            Err(refusal) => return format!("!{}", refusal.code),
        };
        let sent = rendered(&plan);
        assert!(Connection::parses(&sent), "{sql} became {sent}");
        let mut sealed = Vec::new();
        for statement in &plan.statements {
            sealed.extend(statement.literals().map(|it| describe(&it.text, &it.slot)));
            sealed.extend(statement.parameters.iter().map(|it| match &it.origin {
                Origin::Parameter(number) => describe(&format!("${number}"), &it.slot),
                Origin::Literal(text) => describe(text, &it.slot),
            }));
        }
        sealed.join(" ")
    }

    fn parses(sql: &str) -> bool {
        let thread = std::thread::Builder::new().stack_size(32 << 20);
        std::thread::scope(|scope| {
            thread.spawn_scoped(scope, || pg_query::parse(sql, 0).is_ok()).unwrap().join().unwrap()
        })
    }

    /// Checks each line of `statement ==> outcome`, from this connection's state.
    #[track_caller]
    fn check(&self, cases: &str) {
        self.compare(cases, |sql| self.outcome(sql));
    }

    /// Checks each line of `statement ==> what is sent`, where `#` stands for ciphertext.
    #[track_caller]
    fn check_text(&self, cases: &str) {
        self.compare(cases, |sql| {
            self.plan(sql).map_or_else(|r| r.message, |plan| rendered(&plan))
        });
    }

    #[track_caller]
    fn compare(&self, cases: &str, actual: impl Fn(&str) -> String) {
        let mut wrong = Vec::new();
        for case in cases.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (sql, expected) = case.rsplit_once("==>").unwrap();
            let actual = actual(&sql.trim().replace('⏎', "\n"));
            if actual != expected.trim().replace('⏎', "\n") {
                wrong.push(format!("{case}\n    but: {actual}"));
            }
        }
        assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
    }
}

fn rendered(plan: &Plan) -> String {
    plan.render(|_| Ok::<_, Refusal>("#".to_owned())).unwrap()
}

fn describe(text: &str, slot: &Slot) -> String {
    let intent = match &slot.intent {
        Intent::Store(Some(column)) => format!(">{}.{}", column.table, column.column),
        Intent::Store(None) => ">".to_owned(),
        Intent::Equality => "=".to_owned(),
        Intent::Order => "<".to_owned(),
        Intent::Like { fold, escape } => {
            let escape = match escape {
                Some('\\') => String::new(),
                other => format!("({})", other.map(String::from).unwrap_or_default()),
            };
            format!("~{}{escape}", if *fold { "*" } else { "" })
        }
        Intent::Query => "?".to_owned(),
        Intent::PlainQuery => "??".to_owned(),
        Intent::Word => "@".to_owned(),
    };
    let source = slot.source.filter(|source| *source != slot.kind);
    let source = source.map(|kind| format!(":{}", kind.name())).unwrap_or_default();
    format!("{text}{source}{}{intent}", if slot.array { "[]" } else { "" })
}
