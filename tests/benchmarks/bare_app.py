"""The least that a FastAPI and SQLModel app can be: one table and one page. It starts as Dawnrun does."""

import socket

import uvicorn
from fastapi import FastAPI
from sqlmodel import Field, Session, SQLModel, create_engine, select


class Note(SQLModel, table=True):
    id: int = Field(primary_key=True)
    text: str


engine = create_engine("sqlite:///bare.db")
app = FastAPI()


@app.get("/")
def notes() -> list[Note]:
    with Session(engine) as session:
        return list(session.exec(select(Note)))


if __name__ == "__main__":
    SQLModel.metadata.create_all(engine)
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run(sockets=[listener])
