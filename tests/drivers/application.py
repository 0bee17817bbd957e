"""An ordinary SQLAlchemy application. It knows nothing of bsse, and prints the same on any port."""

from datetime import UTC, date, datetime
from decimal import Decimal

import sqlalchemy as sa
from sqlalchemy import orm

Base = orm.declarative_base()


class Patient(Base):
    __tablename__ = "patient"
    id = sa.Column(sa.Integer, primary_key=True)
    name = sa.Column(sa.Text, nullable=False)
    born = sa.Column(sa.Date)
    visits = orm.relationship("Visit", order_by="Visit.id", cascade="all, delete-orphan")


class Visit(Base):
    __tablename__ = "visit"
    id = sa.Column(sa.Integer, primary_key=True)
    patient_id = sa.Column(sa.ForeignKey("patient.id"))
    at = sa.Column(sa.DateTime(timezone=True))
    note = sa.Column(sa.Text)
    fee = sa.Column(sa.Numeric)
    paid = sa.Column(sa.Boolean)


def show(patients):
    for patient in patients:
        visits = [(v.at.isoformat(), v.note, v.fee, v.paid) for v in patient.visits]
        print(patient.name, patient.born, visits)


def main():
    # The connection is that of the PG* variables.
    engine = sa.create_engine("postgresql://", pool_pre_ping=True)
    Base.metadata.create_all(engine)
    at = datetime(2024, 3, 1, 9, 30, tzinfo=UTC)
    with orm.Session(engine) as session:
        ada = Patient(name="Marmoset O'Neil", born=date(1980, 2, 29))
        ada.visits = [
            Visit(at=at, note="swallowed a whistle", fee=Decimal("40.50"), paid=True),
            Visit(at=at.replace(day=8), note="100% better\\", fee=Decimal(-5), paid=False),
        ]
        session.add_all([ada, Patient(name="Capybara"), Patient(name="Lantern", born=date.max)])
        session.commit()

        patients = session.query(Patient).order_by(Patient.id)
        show(patients.filter_by(name="Marmoset O'Neil"))
        show(patients.filter(Patient.name.in_(["Capybara", "Lantern"])).limit(1))
        show(patients.filter(Patient.born < date(2000, 1, 1)).options(orm.joinedload("visits")))
        show(patients.filter(Patient.visits.any(Visit.note.ilike("%WHISTLE%"))))
        print(session.query(sa.func.sum(Visit.fee)).filter(Visit.at >= at).scalar())
        print(patients.filter(Patient.born.is_(None)).count())

        ada.visits[1].paid = True
        with session.begin_nested() as savepoint:
            ada.name = "Amber Kettle"
            session.flush()
            savepoint.rollback()
        session.delete(patients.filter_by(name="Lantern").one())
        session.commit()
        show(patients)


if __name__ == "__main__":
    main()
