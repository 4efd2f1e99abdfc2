//! A client's socket, which gives up on a client that has stopped reading, and closes without a reset.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

/// Closing a socket that has unread input resets it, and the client then loses the response: typically a
/// 413 or a 401 sent in mid-upload. So input is discarded until it pauses, for a bounded time.
const LINGER_PAUSE: Duration = Duration::from_millis(250);
const LINGER_LIMIT: Duration = Duration::from_secs(5);

pub(crate) struct Connection {
    stream: TcpStream,
    patience: Duration,
    /// Runs while a write is blocked.
    stall: Option<Pin<Box<Sleep>>>,
    /// Once our side is shut: the pause that is waited for, and when to stop regardless.
    linger: Option<(Pin<Box<Sleep>>, Instant)>,
}

impl Connection {
    pub fn new(stream: TcpStream, patience: Duration) -> Self {
        // A token is a small write that should leave at once. Without this it is only slower.
        let _ = stream.set_nodelay(true);
        Self { stream, patience, stall: None, linger: None }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write(context, bytes) {
            self.stall = None;
            return Poll::Ready(written);
        }
        let patience = self.patience;
        ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(context));
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client stopped reading")))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, linger, .. } = self.get_mut();
        if linger.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(context))?;
        }
        let (pause, end) =
            linger.get_or_insert_with(|| (Box::pin(sleep(LINGER_PAUSE)), Instant::now() + LINGER_LIMIT));
        let mut scrap = [0; 16 << 10];
        loop {
            let mut discarded = ReadBuf::new(&mut scrap);
            match Pin::new(&mut *stream).poll_read(context, &mut discarded) {
                Poll::Pending => return pause.as_mut().poll(context).map(Ok),
                Poll::Ready(Ok(())) if !discarded.filled().is_empty() && Instant::now() < *end => {
                    pause.as_mut().reset(Instant::now() + LINGER_PAUSE);
                }
                Poll::Ready(_) => return Poll::Ready(Ok(())),
            }
        }
    }
}
