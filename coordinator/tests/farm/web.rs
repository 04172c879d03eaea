//! Asking the coordinator's port for pages, as a script or a browser would.

use ureq::http::{HeaderMap, Request};

use crate::support::Farm;

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

#[derive(Clone)]
pub struct Client {
    pub url: String,
    headers: Vec<(&'static str, String)>,
}

impl Client {
    pub fn stranger(farm: &Farm) -> Self {
        Self {
            url: farm.server.address().url.clone(),
            headers: Vec::new(),
        }
    }

    pub fn owner(farm: &Farm) -> Self {
        Self::stranger(farm).bearing(&farm.server.address().token)
    }

    pub fn bearing(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.into()));
        client
    }

    pub async fn send(&self, method: &str, path: &str, form: &[(&str, &str)]) -> Reply {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("content-type", "application/x-www-form-urlencoded");
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let (is_get, form) = (method == "GET", serde_urlencoded::to_string(form).unwrap());
        let exchange = move || {
            let config = ureq::Agent::config_builder()
                .proxy(None)
                .max_redirects(0)
                .http_status_as_error(false);
            let agent = config.build().new_agent();
            let (head, mut body) = match is_get {
                true => agent.run(request.body(()).unwrap()),
                false => agent.run(request.body(form).unwrap()),
            }
            .unwrap()
            .into_parts();
            Reply {
                status: head.status.as_u16(),
                headers: head.headers,
                body: String::from_utf8_lossy(&body.read_to_vec().unwrap()).into(),
            }
        };
        tokio::task::spawn_blocking(exchange).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[]).await
    }

    pub async fn post(&self, path: &str, form: &[(&str, &str)]) -> Reply {
        self.send("POST", path, form).await
    }

    /// The words of a page, without its markup and with single spaces.
    pub async fn text(&self, path: &str) -> String {
        let reply = self.get(path).await;
        assert_eq!(reply.status, 200, "{path}: {}", reply.body);
        let pieces = reply.body.split('<');
        let texts = pieces.filter_map(|piece| Some(piece.split_once('>')?.1));
        let words: Vec<_> = texts.flat_map(str::split_whitespace).collect();
        words.join(" ")
    }

    /// The sum of the samples whose name and labels start so.
    pub async fn metric(&self, start: &str) -> f64 {
        let body = self.get("/metrics").await.body;
        let lines = body.lines().filter(|line| line.starts_with(start));
        let values = lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        values.reduce(|a, b| a + b).expect(start)
    }
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..2400 {
        if holds().await {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(25)).await;
    }
    panic!("it never happened");
}
